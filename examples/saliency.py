"""Draws which pixels speak for (red) and against (blue) the digit that a .tflite model reads.

python examples/saliency.py [IMAGE] [--output FILE]
"""

import argparse
from pathlib import Path

import tensorlet as tl

DIGITS = Path(__file__).parent / "digits"
NOISY_COPIES = 64
ZOOM = 10


def saliency(model, image, digit):
    """The gradient of the digit's log-odds by each pixel, from -1 to 1.

    It is averaged over noisy copies of the image, since a single gradient is grainy.
    """

    def log_odds(images):
        probabilities = model(image=images)["probabilities"]
        others = tl.reduce_sum(probabilities * (1 - tl.one_hot(digit, 10)), axis=1)
        return tl.math.log(probabilities[:, digit] / others)

    noise = tl.random.stateless_normal([NOISY_COPIES, *image.shape], seed=[0, 0], stddev=0.15)
    gradient = tl.reduce_mean(tl.grad(log_odds)(image + noise), axis=0)
    return gradient / tl.reduce_max(abs(gradient))


def side_by_side(image, heat):
    colours = tl.concat([tl.nn.relu(heat), abs(heat) / 4, tl.nn.relu(-heat)], axis=-1)
    pair = tl.concat([tl.image.grayscale_to_rgb(image), colours], axis=1)
    enlarged = tl.image.resize(pair, tl.shape(pair)[:2] * ZOOM, "nearest")
    return tl.image.convert_image_dtype(enlarged, tl.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", nargs="?", default=DIGITS / "eight.png", help="white on black")
    parser.add_argument("--output", default="saliency.png", metavar="FILE")
    options = parser.parse_args()

    model = tl.load(DIGITS / "digits.tflite")
    pixels = tl.io.decode_image(tl.io.read_file(options.image), 3, expand_animations=False)
    image = tl.image.rgb_to_grayscale(tl.image.resize(pixels, [28, 28], antialias=True) / 255)
    digit = tl.argmax(model(image=image[None])["probabilities"][0]).item()
    pair = side_by_side(image, saliency(model, image, digit))
    tl.io.write_file(options.output, tl.io.encode_png(pair))
    print(f"the model reads {digit}; wrote {options.output}")


if __name__ == "__main__":
    main()
