from . import theory as theory
from .ball.enclosing import Ball as Ball
from .ball.enclosing import enclosing_ball as enclosing_ball
from .ball.svdd import SVDD as SVDD
from .boosting.adaboost import AdaBoostClassifier as AdaBoostClassifier
from .boosting.margin.classifier import MarginBoostClassifier as MarginBoostClassifier
from .boosting.margin.pruning import prune as prune
from .boosting.regression.regressor import AdaBoostRegressor as AdaBoostRegressor
from .completion.completer import MatrixCompleter as MatrixCompleter
from .completion.imputer import LowRankImputer as LowRankImputer
from .core.certificate import Certificate as Certificate
from .core.errors import InputError as InputError
from .games.forecasts import CombinedForecasts as CombinedForecasts
from .games.forecasts import combine_forecasts as combine_forecasts
from .games.hedge import Hedge as Hedge
from .games.oracle import solve_oracle_game as solve_oracle_game
from .games.rating import NashAverage as NashAverage
from .games.rating import nash_average as nash_average
from .games.solution import GameSolution as GameSolution
from .games.solve import exploitability as exploitability
from .games.solve import solve_game as solve_game
from .io.checkpoint_file import checkpoint as checkpoint
from .io.model_file import load as load
from .io.model_file import save as save
from .io.onnx_export.export import to_onnx as to_onnx
from .trees.score_table import ScoreTable as ScoreTable

__version__: str
