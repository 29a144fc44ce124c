"""The writer's training text: little fables, made up from a few patterns.

Each names its hero and its object again, which the model can only get right by looking back.
"""

import random

_WORDS = {
    "mood": "sleepy, tiny, brave, grumpy, clever, polite, hungry, famous, nervous, purple",
    "hero": "otter, robot, dragon, wizard, penguin, snail, pirate, ghost, cat, goat, king, frog",
    "friend": "moon, baker, owl, queen, mayor, whale, dentist, bee",
    "thing": "teapot, trumpet, sock, ladder, pancake, bicycle, cloud, map, hat, turnip, drum",
    "place": "under the bridge, on the roof, in the soup, behind the sofa, at the zoo, in a dream",
    "verdict": "too loud, upside down, full of bees, made of cheese, on fire, a bit damp",
    "end": "went back to bed, danced until dawn, wrote a sad poem, moved to Mars, had tea",
}
_PATTERNS = (
    "The {mood} {hero} found a {thing} {place}. The {thing} was {verdict}, so the {hero} {end}.",
    "Once upon a time a {mood} {hero} sold a {thing} to the {friend}. "
    '"This {thing} is {verdict}!" said the {friend}, and {end}.',
    'A {mood} {hero} met the {friend} {place}. "Have you seen my {thing}?" asked the {hero}. '
    '"I ate your {thing}," said the {friend}.',
    "Why did the {hero} hide a {thing} {place}? Because the {thing} was {verdict}, "
    "and the {hero} was {mood}.",
    "Never lend a {thing} to a {mood} {hero}. My {thing} came back {verdict}, "
    "and the {hero} {end}.",
)


def fables(count: int, seed: int = 0) -> str:
    """So many fables, each on a line."""
    draw = random.Random(seed).choice
    return "".join(
        draw(_PATTERNS).format(**{slot: draw(words.split(", ")) for slot, words in _WORDS.items()})
        + "\n"
        for _ in range(count)
    )
