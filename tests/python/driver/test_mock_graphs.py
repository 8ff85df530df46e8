"""What graphs, ours and another library's, ask of the driver, seen through a stand-in for it."""

import pytest

from support.kernels import SAXPY


class TestGraph:
    def test_a_replay_is_one_launch_and_nothing_else(self, simulate):
        lines = simulate(
            f"""
            saxpy = fk.load({str(SAXPY)!r}).saxpy
            x, out = fk.empty(1000, "f4"), fk.empty(1000, "f4")
            with fk.Graph() as graph:
                saxpy(2.0, x + 1, fk.sqrt(x), out)
            print(*map(number, ["launches", "replays", "nodes", "drafts", "graphs"]))

            counters = "replays", "launches", "allocations", "look_ups", "loads", "waits"
            for times in 1, 0, 1000:
                before = [number(name) for name in counters]
                graph.replay(times)
                print(*(number(name) - count for name, count in zip(counters, before)))
            del graph
            print(number("graphs"))
            """
        )
        assert lines == ["0 0 3 0 1", "1 0 0 0 0 0", "0 0 0 0 0 0", "1000 0 0 0 0 0", "0"]

    @pytest.mark.parametrize("card", [75, 80, 90])
    def test_it_has_every_launch_of_a_call(self, simulate, card):
        lines = simulate(
            """
            for dtype in "f2", "f4", "f8":
                x = fk.empty((2047, 2047), dtype)
                for call in lambda: x @ x, lambda: x[:9] @ x[:, :9], lambda: fk.sum(x), x.T.copy:
                    before = number("launches")
                    with fk.Graph():
                        call()
                    call()
                    print(number("nodes"), number("launches") - before)
            """,
            ARCH=card,
        )
        nodes, launches = zip(*(map(int, line.split()) for line in lines), strict=True)
        assert nodes == launches
        assert min(nodes) == 1 < max(nodes)

    def test_it_goes_to_the_current_stream_of_its_own_gpu(self, simulate):
        lines = simulate(
            """
            x, stream = fk.empty(3, device="cuda:1"), fk.Stream("cuda:1")
            with fk.Stream("cuda:1"), fk.Graph() as graph:
                x += 1
            with stream, fk.Stream("cuda:0"):
                graph.replay()
            print(number("replay_stream") == stream.handle, number("launch_context"))
            for step in graph.replay, graph.replay, lambda: x + 1:
                before = number("waits")
                step()
                print(number("replay_stream"), number("waits") - before)
            """
        )
        assert lines == ["True 101", "0 1", "0 0", "0 0"]

    def test_each_failing_call_is_an_error_that_leaks_nothing(self, simulate):
        functions = ["Create", "AddKernelNode", "InstantiateWithFlags", "Launch"]
        *failures, success = simulate(
            f"""
            def work():
                with fk.Graph() as graph:
                    fk.ones(3) + 1
                graph.replay()

            for function in {functions}:
                os.environ["cuGraph" + function] = "912"
                report(work)
                del os.environ["cuGraph" + function]
                fk.empty_cache()
                assert number("blocks") == number("drafts") == number("graphs") == 0, function
            report(work)
            """
        )
        assert [line.startswith("CudaError") and ", 912)" in line for line in failures] == [
            True
        ] * 4
        assert success == "returned None"


class TestAnotherLibrarysCapture:
    """Asking about progress would spoil the graph, and so would an unguarded load."""

    def test_a_loan_is_not_asked_about(self, simulate):
        lines = simulate(
            """
            class Foreign:
                memory, home = fk.empty(3), fk.Stream()
                __cuda_array_interface__ = memory.__cuda_array_interface__
                __cuda_array_interface__["stream"] = home.handle

            with Foreign.home:
                for capturing in "1", "0":
                    os.environ["CAPTURING"], before = capturing, number("questions")
                    for _ in range(40):  # Loans are looked at in batches.
                        fk.negative(Foreign(), out=Foreign())
                    print(number("questions") > before)
            """
        )
        assert lines == ["False", "True"]

    def test_what_a_replay_could_not_repeat_is_refused(self, simulate):
        *on_host, earlier, number, later = simulate(
            f"""
            saxpy, table, host = fk.load({str(SAXPY)!r}).saxpy, fk.ones(3), np.ones(3, "f4")
            with fk.Stream():
                x = fk.empty(3, "f4")
                for call in lambda: x + host, lambda: saxpy(1.0, host, host, x), x.numpy:
                    report(call)
                report(lambda: (x + table).shape)
                report(lambda: (x + np.float32(2)).shape)
                fk.synchronize()
                report(lambda: (x + table).shape)
            """,
            CAPTURING=1,
        )
        assert ["which a graph cannot use" in line for line in on_host] == [True] * 3
        assert earlier.startswith("ValueError an array is used on a stream outside")
        assert number == later == "returned (3,)"

    def test_a_load_is_in_the_relaxed_mode(self, simulate):
        lines = simulate('fk.ones(3); print(number("mode_of_load"), number("capture_mode"))')
        assert lines == ["2 0"]
