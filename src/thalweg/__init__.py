"""Linear and kernel models with nothing to tune and a proof of optimality with every fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from thalweg._runtime import forks as _forks  # noqa: F401 (its hooks must precede the lazy imports)

if TYPE_CHECKING:
    from thalweg import constraints as constraints
    from thalweg import kernels as kernels
    from thalweg import losses as losses
    from thalweg import penalties as penalties
    from thalweg import plot as plot
    from thalweg import solvers as solvers
    from thalweg.estimators import SVC as SVC
    from thalweg.estimators import SVR as SVR
    from thalweg.estimators import ElasticNet as ElasticNet
    from thalweg.estimators import KernelClassifier as KernelClassifier
    from thalweg.estimators import KernelKMeans as KernelKMeans
    from thalweg.estimators import KernelPerceptron as KernelPerceptron
    from thalweg.estimators import KernelRegressor as KernelRegressor
    from thalweg.estimators import KernelRidge as KernelRidge
    from thalweg.estimators import Lasso as Lasso
    from thalweg.estimators import LinearClassifier as LinearClassifier
    from thalweg.estimators import LinearClassifierCV as LinearClassifierCV
    from thalweg.estimators import LinearRegression as LinearRegression
    from thalweg.estimators import LinearRegressor as LinearRegressor
    from thalweg.estimators import LinearRegressorCV as LinearRegressorCV
    from thalweg.estimators import LinearSVC as LinearSVC
    from thalweg.estimators import LinearSVR as LinearSVR
    from thalweg.estimators import LogisticRegression as LogisticRegression
    from thalweg.estimators import MLPClassifier as MLPClassifier
    from thalweg.estimators import MLPRegressor as MLPRegressor
    from thalweg.estimators import OnlineClassifier as OnlineClassifier
    from thalweg.estimators import OnlineRegressor as OnlineRegressor
    from thalweg.estimators import Perceptron as Perceptron
    from thalweg.estimators import QuantileRegressor as QuantileRegressor
    from thalweg.estimators import Ridge as Ridge
    from thalweg.estimators.additive import AdditiveClassifier as AdditiveClassifier
    from thalweg.estimators.additive import AdditiveRegressor as AdditiveRegressor
    from thalweg.estimators.perceptrons.bound import mistake_bound as mistake_bound
    from thalweg.kernels import check_kernel as check_kernel
    from thalweg.optimize import check_convex as check_convex
    from thalweg.optimize import maximize as maximize
    from thalweg.optimize import minimize as minimize
    from thalweg.report import write_report as write_report
    from thalweg.solvers import Certificate as Certificate
    from thalweg.storage import load as load
    from thalweg.storage import save as save
    from thalweg.tables import TableEncoder as TableEncoder
    from thalweg.workflow import fit_table as fit_table

__version__ = "0.1.0"

# Names are imported on first use, so that `thalweg --help` does not wait for scikit-learn.
_MODULES = ["constraints", "kernels", "losses", "penalties", "plot", "solvers"]
_HOMES = {
    "AdditiveClassifier": "estimators.additive",
    "AdditiveRegressor": "estimators.additive",
    "Certificate": "solvers",
    "ElasticNet": "estimators",
    "KernelClassifier": "estimators",
    "KernelKMeans": "estimators",
    "KernelPerceptron": "estimators",
    "KernelRegressor": "estimators",
    "KernelRidge": "estimators",
    "Lasso": "estimators",
    "LinearClassifier": "estimators",
    "LinearClassifierCV": "estimators",
    "LinearRegression": "estimators",
    "LinearRegressor": "estimators",
    "LinearRegressorCV": "estimators",
    "LinearSVC": "estimators",
    "LinearSVR": "estimators",
    "LogisticRegression": "estimators",
    "MLPClassifier": "estimators",
    "MLPRegressor": "estimators",
    "Perceptron": "estimators",
    "OnlineClassifier": "estimators",
    "OnlineRegressor": "estimators",
    "QuantileRegressor": "estimators",
    "Ridge": "estimators",
    "SVC": "estimators",
    "SVR": "estimators",
    "TableEncoder": "tables",
    "check_convex": "optimize",
    "check_kernel": "kernels",
    "fit_table": "workflow",
    "load": "storage",
    "maximize": "optimize",
    "minimize": "optimize",
    "mistake_bound": "estimators.perceptrons.bound",
    "save": "storage",
    "write_report": "report",
}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"thalweg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'thalweg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
