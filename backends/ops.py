"""The ops are methods that a set makes on first use. ops.pyi shows them to editors and type checkers."""


class Ops:
    pass
