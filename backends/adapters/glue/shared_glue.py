"""What the glue of several libraries needs. An adapter pastes it in place of their import of it."""

from typing import Any


def spread(numbers: Any, count: int) -> tuple[int, ...]:
    """With each number repeated, so that a padding of (H, W) for four is (top, bottom, left, right)."""
    listed = numbers if isinstance(numbers, tuple | list) else [numbers]
    return tuple(number for number in listed for _ in range(count // len(listed)))


def sides(padding: Any, rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The padding before each axis, and that after it."""
    numbers = spread(padding, 2 * rank)
    return numbers[::2], numbers[1::2]


def even_padding(padding: Any, rank: int = 2) -> Any:
    """A word stays as it is."""
    if isinstance(padding, str):
        return padding
    before, after = sides(padding, rank)
    if before != after:
        raise NotImplementedError("the library pads both sides alike")
    return before


def line_index(indices: Any, axis: int, arange: Any) -> tuple[Any, ...]:
    """The subscript of the elements that take_along_axis reads."""
    index = [arange(size).reshape(size, *[1] * (indices.ndim - 1 - i)) for i, size in enumerate(indices.shape)]
    index[axis] = indices
    return tuple(index)


def stacked(x: Any, kept: int) -> Any:
    """With one leading axis before the last `kept`. A size of -1 would be ambiguous in an empty array."""
    count = 1
    for size in x.shape[: x.ndim - kept]:
        count *= size
    return x.reshape(count, *x.shape[x.ndim - kept :])
