"""A graph's replays keep their order with the work of other streams."""

import pytest
import torch

import ferrokern as fk
from support.races import SIZE, distinct, filled, laps


@pytest.mark.gpu
class TestRaces:
    def test_a_replay_follows_a_write_and_a_read(self):
        slow, fast = fk.Stream("cuda"), fk.Stream("cuda")
        for lap in laps():
            x, out = filled(0), filled(1)
            with fk.Graph() as graph:
                fk.negative(x, out=out)
            with lap.stalled(slow.handle):
                with slow:
                    x += lap.value
                with fast:
                    graph.replay()
            assert distinct(out) == {-lap.value}

            out[...] = 1
            with lap.stalled(slow.handle):
                with slow:
                    before = out + 1
                with fast:
                    graph.replay()
            assert (distinct(before), distinct(out)) == ({2}, {-lap.value})

    def test_a_read_and_a_write_follow_a_replay(self):
        slow, fast = fk.Stream("cuda"), fk.Stream("cuda")
        for lap in laps():
            x, out = filled(lap.value), filled(0)
            with fk.Graph() as graph:
                out += x
            with lap.stalled(slow.handle):
                with slow:
                    graph.replay(2)
                with fast:
                    after = out + 1
            assert distinct(after) == {2 * lap.value + 1}

            with lap.stalled(slow.handle):
                with slow:
                    graph.replay()
                with fast:
                    x[...] = -1
            assert distinct(out) == {3 * lap.value}

    def test_a_graph_is_dropped_while_its_replays_are_queued(self):
        slow, fast = fk.Stream("cuda"), fk.Stream("cuda")
        for lap in laps():
            out = filled(0)
            with fk.Graph() as graph:
                out += filled(lap.value) * 2
            with lap.stalled(slow.handle):
                with slow:
                    graph.replay(3)
                del graph
                with fast:
                    recycled = [filled(-1) for _ in range(3)]
            assert distinct(out) == {6 * lap.value}
            assert [distinct(array) for array in recycled] == [{-1}] * 3

    @pytest.mark.parametrize("is_side", [False, True], ids=["default", "side"])
    def test_tensors_are_ordered_with_the_stream_of_their_recording(self, is_side):
        theirs = torch.cuda.Stream() if is_side else torch.cuda.default_stream()
        ours = fk.Stream("cuda")
        for lap in laps():
            source, target = torch.zeros(2, SIZE, device="cuda")
            with torch.cuda.stream(theirs):
                with fk.Graph() as graph:
                    fk.multiply(source, 2, out=target)
                with lap.stalled(theirs.cuda_stream):
                    source.fill_(lap.value)
                    with ours:
                        graph.replay()
                    result = target.clone()
                    source.fill_(-1)
            assert distinct(result) == {2 * lap.value}
