"""Compiles, without running, the files in the NUL-separated list that argv names.

Prints one line for each file that fails: its index, the line number and the message.
It imports next to nothing, because start-up is most of its cost.
"""

import sys


def main() -> None:
    with open(sys.argv[1], "rb") as listing:
        paths = listing.read().split(b"\0")
    for index, path in enumerate(paths):
        with open(path, "rb") as file:
            source = file.read()
        try:
            compile(source, "<delivered>", "exec", dont_inherit=True)
        except SyntaxError as error:
            print(index, error.lineno or 0, " ".join(str(error.msg).split()))
        except (ValueError, RecursionError, MemoryError) as error:
            print(index, 0, " ".join(str(error).split()) or "too deeply nested")
    print("done")


if __name__ == "__main__":
    main()
