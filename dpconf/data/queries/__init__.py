"""How each kind of release runs on a table, by the name that configs use."""

from typing import Any

from dpconf.data.queries.base import Query
from dpconf.data.queries.commonest import Commonest
from dpconf.data.queries.quantile import QuantileQuery
from dpconf.data.queries.sums import CountQuery, MeanQuery, SumQuery, VarianceQuery
from dpconf.data.queries.workload import WorkloadQuery

QUERIES: dict[str, type[Query[Any]]] = {
    "count": CountQuery,
    "sum": SumQuery,
    "mean": MeanQuery,
    "variance": VarianceQuery,
    "quantile": QuantileQuery,
    "select": Commonest,
    "workload": WorkloadQuery,
}
