"""What debugging and timing ask of the driver, seen through a stand-in for it."""

import pytest

from support.kernels import SAXPY


class TestDebugging:
    LINE_INFO, DEBUG_INFO, MAX_REGISTERS = 1 << 13, 1 << 11, 1 << 0

    @pytest.mark.parametrize(("debug", "capturing", "waits"), [(0, 0, 0), (1, 0, 3), (1, 1, 0)])
    def test_each_launch_is_waited_for(self, simulate, debug, capturing, waits):
        lines = simulate(
            """
            with fk.Stream():
                x = fk.ones(3)
                x += 1
                x *= x
            print(number("questions"))
            """,
            FERROKERN_DEBUG=debug,
            CAPTURING=capturing,
        )
        assert lines == [str(waits)]

    @pytest.mark.parametrize(
        ("debug", "options"), [(0, LINE_INFO), (1, DEBUG_INFO | MAX_REGISTERS)]
    )
    def test_the_driver_gets_the_sources_path_and_is_asked_for_lines(
        self, simulate, debug, options
    ):
        lines = simulate(
            f"""
            fk.load({str(SAXPY)!r}).saxpy.registers
            print(number("load_options"))
            print((ctypes.c_char * 1024).in_dll(driver(), "last_file").value.decode())
            """,
            FERROKERN_DEBUG=debug,
        )
        assert lines == [str(options), f'"{SAXPY.resolve()}"']

    def test_a_kernels_resources_and_its_time_are_the_drivers(self, simulate):
        lines = simulate(
            f"""
            saxpy = fk.load({str(SAXPY)!r}).saxpy
            print(saxpy.registers, saxpy.shared_bytes, fk.testing.time(lambda: None))
            """,
            STATIC_SHARED=4096,
        )
        assert lines == ["37 4096 0.25"]
