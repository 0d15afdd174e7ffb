from .ball.enclosing import Ball as Ball
from .ball.enclosing import enclosing_ball as enclosing_ball
from .ball.svdd import SVDD as SVDD
from .completion.completer import MatrixCompleter as MatrixCompleter
from .completion.imputer import LowRankImputer as LowRankImputer
from .boosting.adaboost import AdaBoostClassifier as AdaBoostClassifier
from .core.certificate import Certificate as Certificate
from .core.errors import InputError as InputError
from .io.model_file import load as load
from .io.model_file import save as save

__version__: str
