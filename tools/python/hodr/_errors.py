class Error(Exception):
    """The base of all that hodr raises."""


class ConfigError(Error, ValueError):
    """A setting or an argument that cannot work."""


class InputError(Error, ValueError):
    """Data that cannot be read or searched."""


class OutputError(Error, OSError):
    """Results that cannot be written."""


class DeviceError(Error, RuntimeError):
    """A GPU that is missing, too small, or has failed."""
