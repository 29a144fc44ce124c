"""One tiny language model, written in each exporter's convention and as a plain formula."""

import json

import numpy as np
import onnx

VOCABULARY, HEADS, HEAD, WIDTH, BANDS = 23, 2, 8, 16, 3
START = 5

_rng = np.random.default_rng(8)
_SHAPES = {
    "embedding": (VOCABULARY, WIDTH),
    "places": (40, WIDTH),
    "head": (WIDTH, VOCABULARY),
    "bands": (BANDS, WIDTH),
    **dict.fromkeys(("wq", "wk", "wv", "wo"), (WIDTH, WIDTH)),
}
WEIGHTS = {name: _rng.normal(0, 0.6, shape).astype(np.float32) for name, shape in _SHAPES.items()}


def expected_logits(tokens, states=None, placed=True):
    """The scores of the next token, from the whole text and with no cache."""
    w = WEIGHTS

    def attend(x, seen):
        heads = [
            (y @ w[n]).reshape(-1, HEADS, HEAD) for y, n in ((x, "wq"), (seen, "wk"), (seen, "wv"))
        ]
        scores = np.exp(np.einsum("qhd,khd->hqk", *heads[:2], dtype=float) / HEAD**0.5)
        mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), heads[2])
        return mixed.reshape(-1, WIDTH) @ w["wo"]

    x = w["embedding"][tokens] + placed * w["places"][: len(tokens)]
    y = x[-1:] + attend(x[-1:], x) + (0 if states is None else attend(x[-1:], states))
    return (y @ w["head"])[0]


def expected_tokens(prompt, count, **options):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(expected_logits(tokens, **options).argmax()))
    return tokens[len(prompt) :]


def _heads(result, x, weight):
    return f"""
        {result}_flat = MatMul({x}, {weight})
        {result}_split = Reshape({result}_flat, by_head)
        {result} = Transpose<perm = [0, 2, 1, 3]>({result}_split)"""


def _attention(name, keys, values, bias):
    return f"""
        {name}_turned = Transpose<perm = [0, 1, 3, 2]>({keys})
        {name}_products = MatMul(q, {name}_turned)
        {name}_scores = Mul({name}_products, scale)
        {name}_masked = Add({name}_scores, {bias})
        {name}_odds = Softmax({name}_masked)
        {name}_mixed = MatMul({name}_odds, {values})
        {name}_back = Transpose<perm = [0, 2, 1, 3]>({name}_mixed)
        {name}_joined = Reshape({name}_back, merged)
        {name} = MatMul({name}_joined, wo)"""


def _body(past, *, positions=False, mask=False, cross=None):
    """It gives `scores`, `keys` and `values`. `cross` is "states", "cache" or None."""
    text = f"""
        known = Shape<start = 2, end = 3>({f'"{past}.key"' if past else "input_ids"})
        fresh = Shape<start = 1>(input_ids)
        first = ReduceSum<keepdims = 0>(known)
        count = Squeeze(fresh)
        total = Add(first, count)
        counted = Range(first, total, one)
        words = Gather(embedding, input_ids)
        placed = Gather(places, {positions or "counted"})
        x = Add(words, placed)
        {_heads("q", "x", "wq")} {_heads("k", "x", "wk")} {_heads("v", "x", "wv")}
        keys = Concat<axis = 2>({f'"{past}.key", ' * bool(past)}k)
        values = Concat<axis = 2>({f'"{past}.value", ' * bool(past)}v)
        every = Range(zero, total, one)
        column = Unsqueeze(counted, second)
        earlier = LessOrEqual(every, column)
        real = Cast<to = 9>({"attention_mask" if mask else "one"})
        seen = And(earlier, real)
        bias = Where(seen, nothing, hidden)
        {_attention("own", "keys", "values", "bias")}"""
    if cross == "states":
        text += _heads("cross_keys", "encoder_hidden_states", "wk")
        text += _heads("cross_values", "encoder_hidden_states", "wv")
        text += _attention("other", "cross_keys", "cross_values", "nothing")
    elif cross == "cache":
        names = (f'"past_key_values.0.encoder.{part}"' for part in ("key", "value"))
        text += _attention("other", *names, "nothing")
    return f"""{text}
        y = Sum(x, own{", other" * bool(cross)})
        scores = MatMul(y, head)"""


def _model(inputs, outputs, body):
    """`outputs` maps each declaration to the value that it stands for."""
    ends = "\n".join(f"{name.rpartition(' ')[2]} = Identity({v})" for name, v in outputs.items())
    proto = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>
        tiny ({", ".join(inputs)}) => ({", ".join(outputs)})
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] second = {{1}},
         int64[4] by_head = {{0, 0, {HEADS}, {HEAD}}}, int64[3] merged = {{0, 0, {WIDTH}}},
         float scale = {{{HEAD**-0.5}}}, float nothing = {{0}}, float hidden = {{-1e9}}>
        {{ {body} {ends} }}""")
    used = (name for name in WEIGHTS if name in body)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(WEIGHTS[n], n) for n in used)
    return proto


def _cache(stem, length, head=HEAD):
    return [f'float[batch, {HEADS}, "{length}", {head}] "{stem}.{p}"' for p in ("key", "value")]


def _outputs(stem=None, length="past + new", head=HEAD):
    presents = zip(_cache(stem, length, head), ("keys", "values"), strict=True) if stem else ()
    return {f"float[batch, new, {VOCABULARY}] logits": "scores", **dict(presents)}


_IDS, _PAST = "int64[batch, new] input_ids", "past_key_values.0"
_MASK = 'int64[batch, "past + new"] attention_mask'
_STATES = f"float[batch, source, {WIDTH}] encoder_hidden_states"
_SOURCE_MASK = "int64[batch, source] encoder_attention_mask"


def optimum(positions="position_ids", head=HEAD, mask=_MASK, ids=_IDS):
    declared = {"position_ids": "int64[batch, new]", "cache_position": "int64[new]"}
    inputs = [ids, mask, *_cache(_PAST, "past", head)]
    inputs += [f"{declared[positions]} {positions}"] if positions else []
    if positions == "cache_position":
        inputs.append("int64 num_logits_to_keep")
    body = _body(_PAST, positions=positions, mask=True)
    return _model(inputs, _outputs("present.0", head=head), body)


def without_cache(width="new"):
    inputs = [f"int64[batch, {width}] input_ids", f"int64[batch, {width}] attention_mask"]
    return _model(
        inputs, {f"float[batch, {width}, {VOCABULARY}] logits": "scores"}, _body(None, mask=True)
    )


def genai():
    """It has no positions at all."""
    inputs = [_IDS, "int64[batch, total_sequence_length] attention_mask"]
    body = f"""
        x = Gather(embedding, input_ids)
        q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
        sums = ReduceSum<keepdims = 0>(attention_mask, second)
        last = Sub(sums, one)  seqlens = Cast<to = 6>(last)
        sizes = Shape(attention_mask)  length = Gather(sizes, one)  total = Cast<to = 6>(length)
        [attention] mixed, keys, values = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {HEADS}>
            (q, k, v, "{_PAST}.key", "{_PAST}.value", seqlens, total)
        own = MatMul(mixed, wo)  y = Add(x, own)  scores = MatMul(y, head)"""
    outputs = _outputs("present.0", "total_sequence_length", "kv_cache_dim")
    return _model([*inputs, *_cache(_PAST, "past", "kv_cache_dim")], outputs, body)


def _branches(cached, first, results):
    def branch(name, body):
        outputs = ", ".join(results)
        return f"{name}_branch = {name} () => ({outputs}) {{ {body} }}"

    given = ", ".join(f"chosen_{result}" for result in results)
    return f"{given} = If(use_cache_branch) <{branch('then', cached)}, {branch('else', first)}>"


def merged():
    inputs = [_IDS, _MASK, *_cache(_PAST, "past"), "bool[1] use_cache_branch"]
    outputs = _outputs("present.0")
    body = _branches(_body(_PAST, mask=True), _body(None, mask=True), outputs.values())
    return _model(inputs, {name: f"chosen_{value}" for name, value in outputs.items()}, body)


def text_encoder():
    inputs = ["int64[batch, source] input_ids", "int64[batch, source] attention_mask"]
    outputs = {f"float[batch, source, {WIDTH}] last_hidden_state": "states"}
    return _model(inputs, outputs, "states = Gather(embedding, input_ids)")


def audio_encoder():
    body = "frames = Transpose<perm = [0, 2, 1]>(input_features)  states = MatMul(frames, bands)"
    outputs = {f"float[batch, source, {WIDTH}] last_hidden_state": "states"}
    return _model([f"float[batch, {BANDS}, source] input_features"], outputs, body)


def decoders_of_an_encoder():
    """By optimum's names for the files."""
    own = f"{_PAST}.decoder"
    pasts = [*_cache(own, "past"), *_cache(f"{_PAST}.encoder", "source")]
    crosses = zip(
        _cache("present.0.encoder", "source"), ("cross_keys", "cross_values"), strict=True
    )
    outputs = _outputs("present.0.decoder") | dict(crosses)
    first, cached = _body(None, cross="states"), _body(own, cross="cache")
    empty = f"Constant<value = float[0, {HEADS}, 1, {HEAD}] {{}}>()"
    both = _branches(
        f"{cached} cross_keys = {empty} cross_values = {empty}", first, outputs.values()
    )
    return {
        "decoder_model": _model([_SOURCE_MASK, _IDS, _STATES], outputs, first),
        "decoder_with_past_model": _model(
            [_SOURCE_MASK, _IDS, *pasts], _outputs("present.0.decoder"), cached
        ),
        "decoder_model_merged": _model(
            [_SOURCE_MASK, _IDS, _STATES, *pasts, "bool[1] use_cache_branch"],
            {name: f"chosen_{value}" for name, value in outputs.items()},
            both,
        ),
    }


def write_folder(folder, **files):
    """A model becomes NAME.onnx, and a dictionary NAME.json."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if isinstance(content, dict):
            (folder / f"{name}.json").write_text(json.dumps(content))
        else:
            onnx.save(content, folder / f"{name}.onnx")
    return folder


def word_tokenizer():
    """The content of a tokenizer.json in which token 7 is 'w7'. It would pad to 20 tokens."""
    padding = {"strategy": {"Fixed": 20}, "direction": "Right", "pad_to_multiple_of": None}
    words = {f"w{token}": token for token in range(VOCABULARY)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "padding": {**padding, "pad_id": 0, "pad_type_id": 0, "pad_token": "w0"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"},
    }
