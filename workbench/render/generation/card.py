"""Static HTML for a generation, and for two decoders on the same tokens."""

from workbench.generation import Generation, Parting
from workbench.generation.labels import visible
from workbench.render import html
from workbench.render.palette import ORANGE

_PROMPT_SHOWN = 400
_TEXT_STYLE = (
    "font: 13px/1.7 var(--jp-code-font-family, monospace); white-space: pre-wrap; "
    "overflow-wrap: anywhere; max-height: 24em; overflow: auto"
)


def generation_html(generation: Generation) -> str:
    prompt = html.tag("span", _lines(prompt_text(generation)), style="opacity: 0.6")
    tokens = []
    for record in generation.records():
        odds = [(record["text"], record["probability"]), *record["rivals"]]
        hint = ", ".join(f"{visible(text)} {share:.1%}" for text, share in odds)
        style = f"background: {doubt_colour(record['probability'])}"
        tokens.append(
            html.tag("span", _lines(record["text"]), title=f"{record['step']}: {hint}", style=style)
        )
    return html.card(
        generation.title,
        html.tag("div", prompt, *tokens, style=_TEXT_STYLE),
        html.note("The darker a token, the less likely it was. Point at one for its rivals."),
        html.facts(generation.headline()),
        *(html.note(note, warning=True) for note in generation.notes),
    )


def parting_html(parting: Parting) -> str:
    return html.card(
        parting.title,
        html.verdict(parting.verdict, is_good=parting.agrees, warnings=parting.notes),
        None if parting.agrees else html.table(*parting.cells()),
    )


def prompt_text(generation: Generation) -> str:
    """The end of the prompt. An arrow parts what an encoder read from what the decoder did."""
    vocabulary, prompt = generation.transcript.vocabulary, generation.transcript.session.prompt
    parts = [tokens for tokens in (prompt.source, prompt.tokens) if tokens]
    text = " → ".join(vocabulary.decode(t) or "".join(map(vocabulary.piece, t)) for t in parts)
    return text if len(text) <= _PROMPT_SHOWN else f"…{text[-_PROMPT_SHOWN:]}"


def doubt_colour(probability: float) -> str:
    """Translucent, so that it suits light and dark pages."""
    return f"{ORANGE}{round(150 * (1 - probability)):02x}"


def _lines(text: str) -> html.Html:
    return html.join(text.split("\n"), html.Html("↵<br>"))
