"""Which trial a search runs next. That follows from its ledger alone, so a resumed search just goes on.

Trial 0 has the settings as given. If there are several losses, each then gets `RATE_TRIALS` trials that vary
only its learning rate, and the losses are compared on those. Any further trial may vary the whole space.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from w2v.config.settings import FIELDS, Settings
from w2v.search.ledger import Ledger, Trial
from w2v.search.space import Space, varies

FIRST_PLACES = (1 / 2, 1 / 6, 5 / 6)
"""The places in its range at which a loss's learning rate is tried first."""
RATE_TRIALS = len(FIRST_PLACES) + 1
"""The trials that tune each loss's learning rate. Optuna proposes the last from the results of the others."""
LEAST_STEP, ATTEMPTS = 0.2, 20
"""A proposed learning rate should differ by this share from each one tried. Optuna is asked this often."""
RANDOM_TRIALS = 5
"""Until this many trials have ended, those of the whole space are drawn at random."""


def add_next_trial(space: Space, ledger: Ledger, base: Settings) -> Trial | None:
    """Add the next trial to the ledger. Returns None if it must wait for the results of running ones."""
    if not ledger.trials:
        return ledger.add({}, {}, base, "given")
    loss = _loss_to_tune(space, ledger, base.loss.name)
    changes = _next_rate(space, ledger, base, loss) if loss else _next_in_space(space, ledger, base)
    if changes is None:
        return None
    return ledger.add({}, changes, base.changed(changes), "rate" if loss else "space")


def rate_trials(space: Space) -> int:
    """The number of trials for each loss's learning rate. One loss needs none, since nothing is compared."""
    if len(space.losses) == 1:
        return 0
    return RATE_TRIALS if all(varies(space.domains(loss).get("train.lr")) for loss in space.losses) else 1


def _loss_to_tune(space: Space, ledger: Ledger, base_loss: str) -> str | None:
    """The loss with the fewest trials of its learning rate, if it lacks any."""
    tuning = ledger.rate_trials(base_loss)
    if not tuning and len(ledger.trials) > 1:  # an earlier release began this search
        return None
    # The given loss comes last, since trial 0 stands for it if the trials run out.
    loss = min(space.losses, key=lambda loss: (len(tuning.get(loss, ())), loss == base_loss))
    return loss if len(tuning.get(loss, ())) < rate_trials(space) else None


def _next_rate(space: Space, ledger: Ledger, base: Settings, loss: str) -> dict[str, Any] | None:
    earlier = ledger.rate_trials(base.loss.name).get(loss, [])
    domain = space.domains(loss).get("train.lr")
    if not varies(domain):
        return space.fixed(loss)
    if len(earlier) < len(FIRST_PLACES):
        return space.fixed(loss) | {"train.lr": _at(domain, FIRST_PLACES[len(earlier)])}
    if any(trial.status == "running" for trial in earlier):
        return None
    tried = np.array([trial.settings(base).lr for trial in earlier])
    best = max(earlier, key=_value).settings(base).lr
    distributions = {"train.lr": _distribution("train.lr", _around(best, tried, domain))}
    study = _study(base, len(ledger.trials), random_trials=0)
    for trial in earlier:
        _tell(study, trial, trial.settings(base).values(), distributions)
    # From so few results Optuna often proposes the best one again, which would tell nothing new.
    for _ in range(ATTEMPTS):
        drawn = _rounded(study.ask(distributions).params)
        if np.abs(np.log(drawn["train.lr"] / tried)).min() > LEAST_STEP:
            break
    return space.fixed(loss) | drawn


def _around(best: float, tried: np.ndarray, domain: Any) -> Any:
    """The part of a range in which to look for a peak: past the best learning rate if that is the highest or
    the lowest tried, and otherwise between its neighbours."""
    if isinstance(domain, list):
        return domain
    if best == tried.max():
        low, high = best, max(best, domain["high"])
    elif best == tried.min():
        low, high = min(best, domain["low"]), best
    else:
        low, high = tried[tried < best].max(), tried[tried > best].min()
    return domain | {"low": float(low), "high": float(high)}


def _next_in_space(space: Space, ledger: Ledger, base: Settings) -> dict[str, Any] | None:
    ended = [trial for trial in ledger.trials if trial.status != "running"]
    if len(ledger.unended()) > max(RANDOM_TRIALS, len(ended)):  # more cores must not mean blinder proposals
        return None
    losses: dict[str, BaseDistribution] = {"loss.name": CategoricalDistribution(space.losses)}
    study = _study(base, len(ledger.trials), RANDOM_TRIALS)
    for trial in ended:
        values = trial.settings(base).values()
        if (loss := values["loss.name"]) in space.losses:
            distributions = losses | _distributions(space, loss)
            named = {name: values[name.rpartition(":")[2]] for name in distributions}
            _tell(study, trial, named, distributions)
    proposal = study.ask(losses)
    loss = proposal.params["loss.name"]
    # Asking again with the loss fixed draws the settings that only this loss has.
    study.enqueue_trial({"loss.name": loss})
    drawn = study.ask(losses | _distributions(space, loss)).params
    return space.fixed(loss) | _rounded({name.rpartition(":")[2]: value for name, value in drawn.items()})


def _distributions(space: Space, loss: str) -> dict[str, BaseDistribution]:
    """Optuna's distributions for a loss. Its own settings are named `LOSS:KEY`, to be modelled apart."""
    return {
        f"{loss}:{key}" if key in space.per_loss[loss] else key: _distribution(key, domain)
        for key, domain in space.domains(loss).items()
        if varies(domain)
    }


def _distribution(key: str, domain: Any) -> BaseDistribution:
    if isinstance(domain, list):
        return CategoricalDistribution(domain)
    low, high, log = domain["low"], domain["high"], domain.get("log", False)
    group, name = FIELDS[key]
    return (
        IntDistribution(int(low), int(high), log)
        if int in group.types(name)
        else FloatDistribution(low, high, log)
    )


def _study(base: Settings, number: int, random_trials: int) -> optuna.Study:
    """An empty study, seeded for the trial with this number."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=(base.seed + number) % 2**32)
    return optuna.create_study(direction="maximize", sampler=sampler)


def _tell(
    study: optuna.Study, trial: Trial, values: Mapping[str, Any], distributions: dict[str, BaseDistribution]
) -> None:
    """Give the study a trial's result."""
    inside = {}
    for name, distribution in distributions.items():
        with suppress(ValueError):  # a setting as the user gave it may lie outside its domain
            optuna.trial.create_trial(
                value=0, params={name: values[name]}, distributions={name: distribution}
            )
            inside[name] = distribution
    params = {name: values[name] for name in inside}
    study.add_trial(optuna.trial.create_trial(value=_value(trial), params=params, distributions=inside))


def _value(trial: Trial) -> float:
    """A trial's score. A failed trial counts as the worst, so that it is not tried again."""
    return -1.0 if trial.score is None else trial.score


def _at(domain: Any, place: float) -> Any:
    """The value at a place from 0 to 1 in a domain."""
    if isinstance(domain, list):
        return domain[int(place * len(domain))]
    low, high = domain["low"], domain["high"]
    return _three_digits(low * (high / low) ** place if domain.get("log") else low + (high - low) * place)


def _rounded(drawn: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _three_digits(value) if isinstance(value, float) else value for key, value in drawn.items()}


def _three_digits(value: float) -> float:
    """The value, short enough to type again."""
    return float(f"{value:.3g}")
