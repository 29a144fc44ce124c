// What anywidget gives a widget's `render`, as far as it is used here. For `tsc` alone.

interface WidgetManager {
  kernel?: { status: string; statusChanged: Signal; disposed: Signal };
  get_model(id: string): Promise<any>;
  create_view(model: any): Promise<{ el: HTMLElement; remove(): void }>;
}

interface Signal {
  connect(listener: () => void): void;
  disconnect(listener: () => void): void;
}

interface WidgetModel {
  widget_manager: WidgetManager;
  get(trait: string): any;
  set(trait: string, value: unknown): void;
  save_changes(): void;
  send(content: object): void;
  on(event: string, listener: (content?: any) => void): void;
  off(event: string, listener: (content?: any) => void): void;
}
