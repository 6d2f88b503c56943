"""Writes a library's C header."""

import re
from collections.abc import Iterator, Sequence
from string import Template

from tensorlet.executable.target import Target
from tensorlet.export.interface import DTYPES
from tensorlet.export.layout import MAX_RANK
from tensorlet.export.signatures import Signature
from tensorlet.inputs.ports import Port

_HEADER = Template("""\
/* A model as a library, made by `tensorlet compile --library`. Link with -l$name.
 *
 * Targets: $targets. The most threads of a context: $threads.
 */
#ifndef ${NAME}_H_
#define ${NAME}_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers are those of TensorFlow's status codes. */
typedef enum ${name}_status {
  ${NAME}_OK = 0,
  ${NAME}_INVALID_ARGUMENT = 3,    /* A wrong dtype, shape or argument, or wrong data. */
  ${NAME}_RESOURCE_EXHAUSTED = 8,  /* There is not enough memory. */
  ${NAME}_FAILED_PRECONDITION = 9, /* Another thread is using the context. */
  ${NAME}_UNIMPLEMENTED = 12,      /* The data may be valid, but only tensorlet handles it. */
  ${NAME}_UNAVAILABLE = 14         /* This CPU does not run the library's targets. */
} ${name}_status;

/* The numbers are those of TensorFlow's dtypes. A bool takes one byte. */
enum {
$dtypes
};

/* An element of a tensor of strings. Those of an output also end in a zero. */
typedef struct ${name}_string {
  const char *data;
  int64_t size;
} ${name}_string;

/* The elements are dense and in row-major order. */
typedef struct ${name}_tensor {
  const void *data;
  int64_t dtype;
  int64_t rank;
  int64_t shape[$rank];
} ${name}_tensor;

/* The variables, working memory and threads of one caller. Contexts share the weights, and any
 * number may run at once. Any thread may use one, but only one thread at a time. */
typedef struct ${name}_context ${name}_context;

/* `threads` counts the caller, and 0 asks for one on each core. `target` names one of the targets
 * above, and NULL asks for the widest that this CPU runs. On failure *context is NULL. */
${name}_status ${name}_create(${name}_context **context, int threads, const char *target);

/* Stops its threads and frees its memory, outputs included. NULL is allowed. */
void ${name}_destroy(${name}_context *context);

/* Takes arrays with the signature's inputs and room for its outputs, in the order given below.
 * An input that has a default may be left as zeros. The inputs are not kept.
 * The outputs' data belongs to the context and is valid until its next run returns, so it may be
 * an input of that run. */
${name}_status ${name}_run(${name}_context *context, int signature,
    const ${name}_tensor *inputs, ${name}_tensor *outputs);

/* Puts the variables back as they were after ${name}_create. */
${name}_status ${name}_reset(${name}_context *context);

/* Why the context's last run failed, or "". The text lasts as long as the library is loaded. */
const char *${name}_error(const ${name}_context *context);

/* The name of the target whose code the context runs. */
const char *${name}_target(const ${name}_context *context);

$signatures
#ifdef __cplusplus
}
#endif

#endif
""")


def header(
    name: str, signatures: Sequence[Signature], targets: Sequence[Target], threads: int
) -> str:
    prefix = name.upper()
    taken: set[str] = set()
    return _HEADER.substitute(
        name=name,
        NAME=prefix,
        targets=", ".join(target.name for target in targets),
        threads=threads,
        rank=MAX_RANK,
        dtypes=",\n".join(f"  {prefix}_{x.name.upper()} = {x.enum}" for x in DTYPES),
        signatures="\n".join(
            line
            for number, signature in enumerate(signatures)
            for line in _signature(prefix, number, signature, taken)
        ),
    )


def _signature(prefix: str, number: int, signature: Signature, taken: set[str]) -> Iterator[str]:
    """The first signature's tensors go without its name."""

    def constant(*parts: str) -> str:
        spelled = "_".join([prefix, *re.findall("[A-Z0-9]+", " ".join(parts).upper())])
        unique, count = spelled, 1
        while unique in taken:
            count += 1
            unique = f"{spelled}_{count}"
        taken.add(unique)
        return unique

    interface = signature.interface
    own = interface.name if number else ""
    yield f"/* The signature {_quoted(repr(interface.name))} takes"
    yield from (f" *   {_quoted(line)}" for line in signature.descriptions())
    yield " */"
    yield "enum {"
    yield f"  {constant('signature', interface.name)} = {number},"
    counts = []
    for side, ports in ("input", interface.taken), ("output", interface.given):
        counts.append(f"  {constant(own, f'{side}s')} = {len(ports)}")
        for index, port in enumerate(ports):
            yield f"  {constant(own, side, port.key)} = {index}, /* {_quoted(_described(port))} */"
    yield ",\n".join(counts)
    yield "};\n"


def _described(port: Port) -> str:
    quantization = port.quantization
    steps = (
        quantization and f", scale {quantization.scale:.9g}, zero point {quantization.zero_point}"
    )
    return f"{port.key!r}: {port.type}{steps or ''}{', has a default' * port.has_default}"


def _quoted(text: str) -> str:
    """A model chooses its names, so they must not end the comment. Nor may ?? begin a trigraph."""
    plain = text.encode("ascii", "backslashreplace").decode()
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", plain)
