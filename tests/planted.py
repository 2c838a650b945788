"""A corpus with a known answer: each line draws its words from one class."""

import numpy as np

from w2v.config.limits import BREAK

CLASSES, CLASS_SIZE = 8, 10
WORDS = CLASSES * CLASS_SIZE


def planted_lines(lines=1500, length=10, seed=0):
    random = np.random.default_rng(seed)
    classes = random.integers(CLASSES, size=(lines, 1))
    return (random.integers(CLASS_SIZE, size=(lines, length)) * CLASSES + classes).astype(np.int32)


def planted_stream(lines=1500):
    """(ids, counts)"""
    rows = planted_lines(lines)
    ids = np.pad(rows, ((0, 0), (0, 1)), constant_values=BREAK).ravel()
    return ids, np.bincount(rows.ravel(), minlength=WORDS)


def planted_text(lines=1500):
    return "".join(" ".join(f"w{word}" for word in row) + "\n" for row in planted_lines(lines))


def purity(matrix, numbers=None):
    """The share of each word's nearest neighbours that are of its class. Chance is 0.11."""
    classes = (np.arange(WORDS) if numbers is None else np.array(numbers)) % CLASSES
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    nearest = np.argsort(-(unit @ unit.T), axis=1)[:, 1:CLASS_SIZE]
    return float((classes[nearest] == classes[:, None]).mean())


def model_purity(model):
    return purity(model.vectors("W").matrix, [int(word.lstrip("w")) for word in model.words])


def planted_events(users=1500, items=200, seed=0):
    """Shuffled (user, item, time). A step goes to one of the next two items, or by popularity."""
    random, popularity = np.random.default_rng(seed), 1 / np.arange(2, items + 2)
    paths = random.choice(items, (users, 12), p=popularity / popularity.sum())
    for step in range(1, 12):
        follows = (paths[:, step - 1] + random.integers(1, 3, users)) % items
        paths[:, step] = np.where(random.random(users) < 0.5, follows, paths[:, step])
    rows = [
        (f"u{u}", f"item {i}", 1_700_000_000 + 60 * t)
        for u, path in enumerate(paths)
        for t, i in enumerate(path)
    ]
    return [rows[i] for i in random.permutation(len(rows))]


def events_csv(rows):
    return "user,item,time\n" + "".join(f"{user},{item},{time}\n" for user, item, time in rows)


def planted_edges(nodes=WORDS, seed=0):
    """Nine in ten edges lie within a class."""
    random = np.random.default_rng(seed)
    sources, targets = random.integers(nodes, size=(2, 8 * nodes))
    inside = targets // CLASSES * CLASSES + sources % CLASSES
    return np.column_stack([sources, np.where(random.random(len(sources)) < 0.9, inside, targets)])


def planted_texts(count=400, seed=0):
    """Texts and their topics. Half of a text's words are common to all, and the rest are its topic's."""
    random = np.random.default_rng(seed)
    topics = random.integers(4, size=count)
    texts = []
    for topic in topics:
        words = [f"t{topic}w{word}" for word in random.integers(60, size=8)]
        words += random.choice(["the", "of", "and", "king"], 8).tolist()
        texts.append(" ".join(random.permutation(words)).capitalize() + ".")
    return texts, [f"topic {topic}" for topic in topics]
