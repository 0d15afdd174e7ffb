"""Learning problems that are two-player games, solved fast and with bounds that can be checked."""

# Names load on first use, so that `hedgerow --help` imports neither Numba nor scikit-learn.
import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name not in ("dask", "plots")]  # These need extras.
