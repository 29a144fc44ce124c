"""Three small networks. Each has switches that plant a fault where real code has them."""

import io
import warnings

import pytest

import workbench as wb

torch = pytest.importorskip("torch", reason="Comparing an export needs torch and onnxscript.")
nn = torch.nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(width, width, 3, padding=1, bias=False), norm_2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, padding=1, bias=False), norm_2d(width)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += x
        return self.relu(out)


def norm_2d(width):
    norm = nn.BatchNorm2d(width)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.data.uniform_(0.5, 1.5)
    return norm


class Limiter(nn.Module):
    """Tracing keeps only the branch that its example took, which leaves no node."""

    limit = 1e9

    def forward(self, x):
        return x / 2 if self.limit < 1e9 and x.abs().max() > self.limit else x


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.limiter = Limiter()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), norm_2d(8), nn.ReLU())
        self.blocks = nn.Sequential(Block(8), Block(8))
        self.pool, self.drop, self.fc = nn.AdaptiveAvgPool2d(1), nn.Dropout(0.5), nn.Linear(8, 5)

    def forward(self, image):
        features = self.pool(self.blocks(self.stem(self.limiter(image))))
        return self.fc(self.drop(features.flatten(1)))

    @staticmethod
    def inputs(length=8):
        return (torch.randn(2, 3, length, length),)


class Attention(nn.Module):
    frozen_length = None

    def __init__(self, width):
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, bias):
        batch, length = x.shape[0], self.frozen_length or x.shape[1]
        q, k, v = self.qkv(x).reshape(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        weights = (q @ k.transpose(-1, -2) / 8**0.5 + bias).softmax(-1)
        return self.out((weights @ v).transpose(1, 2).flatten(2)), weights


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention, self.drop = Attention(width), nn.Dropout(0.3)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 32), nn.GELU(), nn.Linear(32, width))
        for norm in (self.norm1, self.norm2):
            norm.weight.data.uniform_(0.5, 1.5)

    def forward(self, x, bias):
        x = self.norm1(x + self.drop(self.attention(x, bias)[0]))
        return self.norm2(x + self.mlp(x))


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(32, 16)
        self.layers = nn.ModuleList([Layer(16), Layer(16)])
        self.pooler = nn.Linear(16, 16)

    def forward(self, ids, mask):
        x = self.words(ids) + self.places(torch.arange(ids.shape[1]))
        for layer in self.layers:
            x = layer(x, (1.0 - mask[:, None, None, :]) * -1e4)
        return x, self.pooler(x[:, 0]).tanh()

    @staticmethod
    def inputs(length=8):
        return torch.randint(50, (2, length)), torch.ones(2, length)


class Scale(nn.Module):
    """A length that was a Python number while tracing stays that number."""

    frozen_length = None

    def forward(self, x):
        return x * (self.frozen_length or x.shape[1]) ** -0.5


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.scale, self.limiter = nn.Embedding(50, 16), Scale(), Limiter()
        self.layers = nn.ModuleList([Layer(16), Layer(16)])
        self.head = nn.Linear(16, 50, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids):
        x, steps = self.scale(self.words(ids)), torch.arange(ids.shape[1])
        for layer in self.layers:
            x = layer(x, (steps[:, None] < steps) * -1e4)
        return self.head(self.limiter(x))

    @staticmethod
    def inputs(length=8):
        return (torch.randint(50, (2, length)),)


def make(kind):
    torch.manual_seed(0)
    return kind().eval()


def export(module, dynamo, **options):
    """With every axis of a length left free."""
    inputs = module.inputs()
    axes = [2, 3] if isinstance(module, ResNet) else [1]
    names = [f"input{place}" for place in range(len(inputs))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if dynamo:
            shapes = [dict.fromkeys(axes, torch.export.Dim.AUTO)] * len(inputs)
            program = torch.onnx.export(module, inputs, dynamic_shapes=shapes, verbose=False)
            return wb.load(program.model_proto)
        free = {name: {axis: f"length{axis}" for axis in axes} for name in names}
        file = io.BytesIO()
        torch.onnx.export(
            module, inputs, file, dynamo=False, input_names=names, dynamic_axes=free, **options
        )
        return wb.load(file.getvalue())
