"""Arrays of more than 2^32 elements. They never leave the GPU."""

import pytest

import ferrokern as fk

pytestmark = pytest.mark.gpu

ROWS, COLUMNS = 2**16 + 2, 2**16 + 4
SIZE = ROWS * COLUMNS
# Where a 32-bit index would wrap, and both ends.
MARKS = [0, 2**31 - 1, 2**31 + 5, 2**32 - 1, 2**32 + 7, SIZE - 1]


@pytest.fixture
def ones():
    fk.empty_cache("cuda")
    if fk.memory_info("cuda").total < 3 * SIZE:
        pytest.skip("needs a GPU with 13 GB of memory")
    yield fk.ones(SIZE, "uint8", device="cuda")
    fk.empty_cache("cuda")


@pytest.fixture
def marked(ones):
    for value, index in enumerate(MARKS, start=2):
        ones[index] = value
    return ones


def assert_marked(x, change, marks=MARKS):
    values = range(2, 2 + len(MARKS))
    assert [x[index].item() for index in marks] == [change(value) for value in values]
    assert fk.sum(x).item() == (SIZE - len(MARKS)) * change(1) + sum(map(change, values))


@pytest.mark.parametrize("index", MARKS[2:])
def test_positions_past_32_bits(ones, index):
    ones[index] = 9
    assert fk.argmax(ones).item() == index
    assert fk.argmax(ones[::-1]).item() == SIZE - 1 - index
    row, column = divmod(index, COLUMNS)
    matrix = ones.reshape(ROWS, COLUMNS)
    assert fk.argmax(matrix, 0)[column].item() == row
    assert fk.argmax(matrix, 1)[row].item() == column
    ones[index] = 0
    assert fk.argmin(ones).item() == index


def test_sums(marked):
    assert_marked(marked, lambda value: value)
    extra = sum(range(1, 1 + len(MARKS)))
    assert fk.mean(marked).item() == (SIZE + extra) / SIZE
    for axis, count in enumerate((ROWS, COLUMNS)):
        sums = fk.sum(marked.reshape(ROWS, COLUMNS), axis).numpy()
        assert (sums.min(), sums.sum()) == (count, SIZE + extra)


def test_more_than_2_to_the_32_results(marked):
    assert_marked(fk.max(marked[None], 0), lambda value: value)


def test_flat_elementwise(marked):
    assert_marked(marked + marked, lambda value: 2 * value)
    marked += 1
    assert_marked(marked, lambda value: value + 1)


def test_strided_elementwise(marked):
    assert_marked(marked[::-1] * 3, lambda value: 3 * value, [SIZE - 1 - i for i in MARKS])


def test_broadcast_elementwise(marked):
    row = fk.full(COLUMNS, 10, "uint8", device="cuda")
    assert_marked((marked.reshape(ROWS, COLUMNS) + row).reshape(-1), lambda value: value + 10)


def test_strides_past_32_bits(marked):
    assert marked[:: MARKS[4]].tolist() == [2, 6]
    assert fk.sum(marked[MARKS[4] :: -MARKS[4]]).item() == 8


def test_a_matrix_past_32_bits(marked):
    matrix = marked.reshape(ROWS, COLUMNS)
    product = matrix @ fk.ones(COLUMNS, "uint8", device="cuda")
    assert product.tolist() == fk.sum(matrix, 1).astype("uint8").tolist()
