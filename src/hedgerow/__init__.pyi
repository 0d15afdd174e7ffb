from .core.certificate import Certificate as Certificate
from .core.errors import InputError as InputError
from .io.model_file import load as load
from .io.model_file import save as save

__version__: str
