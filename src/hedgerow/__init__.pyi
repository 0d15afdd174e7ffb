from .core.certificate import Certificate as Certificate
from .core.errors import InputError as InputError

__version__: str
