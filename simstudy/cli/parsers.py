"""The parser of one command."""

import argparse
from collections.abc import Callable

type Handler = Callable[[argparse.Namespace], int | None]


def create_parser(name: str, handler: Handler, description: str, example: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"simstudy {name}",
        description=description,
        epilog=f"example:\n  simstudy {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(handler=handler)
    return parser
