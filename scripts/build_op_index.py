"""Write the table of which module holds each op. Run it after adding or moving an op."""

from tensorlet.core import registry


def render() -> str:
    prefix = f"{registry.FAMILIES}."
    homes = {name: rules.__module__ for name, rules in registry.all_rules().items()}
    own = sorted(item for item in homes.items() if item[1].startswith(prefix))
    return "".join(f"{name}\t{module.removeprefix(prefix)}\n" for name, module in own)


if __name__ == "__main__":
    registry.INDEX_FILE.write_text(render(), "utf-8")
