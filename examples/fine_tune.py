"""Teaches the digit model, which knows white on black, to read black on white too.

python examples/fine_tune.py [--epochs N] [--output FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from rich.progress import track

import tensorlet as tl

DIGITS = Path(__file__).parent / "digits"
HELD_OUT = 200
BATCH = 32


def report(when, model, images, labels):
    def accuracy(pixels):
        return np.mean(model.run({"image": pixels})["probabilities"].argmax(axis=1) == labels)

    print(f"{when:6}  inverted {accuracy(1 - images):6.1%}   original {accuracy(images):6.1%}")


def tune(model, images, labels, epochs):
    variables = list(model.variables.values())
    optimizer = tl.optimizers.Adam(learning_rate=3e-3)

    @tl.function
    def step(images, labels):
        with tl.GradientTape() as tape:
            logits = tl.math.log(model(image=images)["probabilities"] + 1e-20)
            loss = tl.reduce_mean(tl.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))

    # The originals stay in the mix, or the model would forget them.
    images, labels = np.concatenate([images, 1 - images]), np.concatenate([labels, labels])
    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(images)) for _ in range(epochs)])
    for batch in track(order.reshape(-1, BATCH), description="Tuning"):
        step(images[batch], labels[batch])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=10, choices=range(1, 101), metavar="N")
    parser.add_argument("--output", metavar="FOLDER", help="where to save the tuned model")
    options = parser.parse_args()

    samples = np.load(DIGITS / "samples.npz")
    images, labels = samples["images"].astype(np.float32) / 255, samples["labels"]
    model = tl.load(DIGITS / "saved_model")
    report("before", model, images[-HELD_OUT:], labels[-HELD_OUT:])
    tune(model, images[:-HELD_OUT], labels[:-HELD_OUT], options.epochs)
    report("after", model, images[-HELD_OUT:], labels[-HELD_OUT:])
    if options.output:
        model.save(options.output)
        print(f"saved to {options.output}")


if __name__ == "__main__":
    main()
