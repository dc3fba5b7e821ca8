"""The errors that numweld raises itself. Array operations raise NumPy's own types."""


class NumweldError(Exception):
    """Something that the user can mend; the command line prints it without a traceback."""


class SettingError(NumweldError, ValueError):
    """A `NUMWELD_*` variable, or a size such as "2GB", cannot be understood."""


class DeviceError(NumweldError, RuntimeError):
    """A device is missing, cannot be used, or has faulted."""


class CompileError(NumweldError, RuntimeError):
    """A kernel did not compile; the message carries the compiler's log."""


class OutOfMemoryError(NumweldError, MemoryError):
    """A device has no room for an array, even after its caches were dropped."""


class LeaseError(NumweldError, RuntimeError):
    """GPUs could not be leased."""


class ScriptError(NumweldError):
    """A script could not be started, or its two runs could not be compared."""


class TaskError(NumweldError):
    """A supervised call could not be made or did not finish, or a report of one could not be read."""


class ModelError(NumweldError, ValueError):
    """A model could not be loaded, or was given something that it cannot take."""


class WheelError(NumweldError):
    """A prebuilt binary could not be found, read, built or installed."""


class ClusterError(NumweldError, RuntimeError):
    """Processes could not be joined into one job, or do not agree on what they are doing."""
