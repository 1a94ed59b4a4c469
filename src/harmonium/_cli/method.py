"""The options of ``harmonium train`` that say how a model learns."""

import inspect
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import harmonium as hm
from harmonium._cli.options import SamplerName, chosen, count, option, refuse, sampler_for

METHODS = {
    "pcd": "PCD",
    "cd": "CD",
    "ratio-matching": "RatioMatching",
    "pseudo-likelihood": "PseudoLikelihood",
}
MethodName: TypeAlias = Literal[tuple(METHODS)]  # type: ignore[valid-type]


@dataclass
class Method:
    method: Annotated[MethodName, option("How the model learns.")] = "pcd"
    k: Annotated[int | None, count("Sweeps in a step: 10 for pcd, 1 for cd.", "--k", "-k")] = None
    chains: Annotated[int | None, count("The chains of pcd: 256.")] = None
    sampler: Annotated[
        SamplerName | None, option("That of pcd. By default it suits the model.")
    ] = None
    temperatures: Annotated[
        int | None, count("Temper with this many temperatures: 8.", least=2)
    ] = None
    balance: Annotated[
        bool | None, option("Whether pcd gives the modes the data's shares. By default it does.")
    ] = None
    posterior: Annotated[
        Literal["mean-field", "gibbs"] | None,
        option("How coupled hidden units are inferred: gibbs."),
    ] = None
    iterations: Annotated[int | None, count("Passes or sweeps of that inference: 10.")] = None

    def chosen(self) -> Any:
        """Return the library's method. It takes the options for which it has an argument."""
        kinds = {name: getattr(hm, title) for name, title in METHODS.items()}
        given = chosen(**vars(self) | {"method": None})
        for name, value in given.items():
            argument = "sampler" if name == "temperatures" else name
            takers = [x for x in kinds if argument in inspect.signature(kinds[x]).parameters]
            if self.method not in takers:
                refuse(f"is for --method {' or '.join(takers)}", **{name: value})
        given |= chosen(sampler=sampler_for(self.sampler, given.pop("temperatures", None)))
        return kinds[self.method](**given)


@dataclass
class Optimiser:
    batch_size: Annotated[int | None, count("Rows in a step: 256.")] = None
    optimizer: Annotated[Literal["adam", "rmsprop", "sgd"] | None, option("By default adam.")] = (
        None
    )
    learning_rate: Annotated[float | None, option("By default it suits the model's size.")] = None
    schedule: Annotated[
        Literal["cosine", "linear", "constant"] | None,
        option("How the learning rate falls: cosine."),
    ] = None
    l1: Annotated[float | None, option("The penalty on the sum of |w|.")] = None
    l2: Annotated[float | None, option("The penalty on the sum of w^2 / 2.")] = None
