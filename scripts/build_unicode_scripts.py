"""Rebuilds the table behind the UnicodeScript op. It needs TensorFlow, which holds ICU's data."""

import numpy as np
import tensorflow as tf

from tensorlet.ops.text.unicode import SCRIPTS_FILE


def main() -> None:
    scripts = tf.strings.unicode_script(np.arange(0x110001, dtype=np.int32)).numpy()
    starts = np.flatnonzero(np.diff(scripts, prepend=-2))
    header = "first code point\tscript (written by scripts/build_unicode_scripts.py)"
    np.savetxt(SCRIPTS_FILE, np.stack([starts, scripts[starts]], axis=1), "%d", "\t", header=header)


if __name__ == "__main__":
    main()
