"""The one exception that specdec raises on purpose."""


class SpecdecError(Exception):
    """An input, a setting or a model was refused. The message says what to do."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def cannot_serve(host: str, port: int) -> SpecdecError:
    return SpecdecError(
        f"Cannot serve on {host}:{port}. If the port is in use, pick another with --port."
    )
