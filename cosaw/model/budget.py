"""The budget. A call holds the most that it could cost until its real cost is known."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from cosaw.config.settings import Price, Settings
from cosaw.errors import OverBudget
from cosaw.model.ledger import Call, Ledger
from cosaw.model.prices import Usage, cost
from cosaw.model.token_estimator import Prompt
from cosaw.stop import Stop

ROOMY = 8192  # tokens; rather than allow a reply less, wait for calls in flight
SMALLEST = 2048  # with less room than this, a call is not worth making
_DUST = 1e-9  # what rounding leaves of an allowance that has all come back

Unit = Literal["dollars", "tokens"]


@dataclass
class Account:
    """A limit and what is used of it: in dollars, or in tokens for models with no price."""

    limit: float
    spent: float = 0
    held: float = 0
    kept: float = 0  # for the tester
    calls: int = 0

    @property
    def free(self) -> float:
        return self.limit - self.spent - self.held - self.kept


@dataclass(frozen=True)
class Need:
    """What a call asks of an account."""

    unit: Unit
    least: float  # with less, it cannot be made
    roomy: float  # rather than take less, it waits for calls in flight
    want: float
    tester: bool = False


@dataclass(frozen=True)
class Hold:
    """What an account sets aside for a call in flight."""

    account: Account
    amount: float
    max_tokens: int
    each: float  # the part of `amount` for one token of the reply


def _bill(call: Call) -> tuple[Unit, float]:
    return ("tokens", call.prompt + call.output) if call.cost is None else ("dollars", call.cost)


class Budget:
    """A run's accounts of dollars and tokens."""

    def __init__(self, settings: Settings, earlier: Iterable[Call]) -> None:
        """A call that a crash left open counts at the most that it could have cost by then."""
        self.dollars = Account(settings.budget)
        self.tokens = Account(settings.token_budget)
        self.accounts: dict[Unit, Account] = {"dollars": self.dollars, "tokens": self.tokens}
        self._agents = settings.agents
        self._changed = threading.Condition()
        self._charged: dict[str, float] = {}
        for call in earlier:
            self.charge(call)

    def hold(
        self,
        price: Price | None,
        prompt: Prompt,
        want: int,
        least: int,
        stop: Stop,
        tester: bool = False,
    ) -> Hold:
        """Room for the prompt, and for a reply of up to `want` tokens and no fewer than `least`."""
        fixed, each = float(prompt.most), 1.0
        if price is not None:
            size = prompt.most
            written = Usage(cache_write=size, cache_write_hour=size * prompt.hour)
            fixed = max(cost(price, u) for u in (written, Usage(size), Usage(cache_read=size)))
            each = cost(price, Usage(output=1))
        sizes = (max(1, least), max(least, min(want, ROOMY)), want)
        smallest, roomy, whole = (fixed + n * each for n in sizes)
        need = Need("tokens" if price is None else "dollars", smallest, roomy, whole, tester)
        account = self.accounts[need.unit]

        def room(amount: float) -> int:
            if amount >= fixed + want * each:
                return want
            return int((amount - fixed) / each) if amount > fixed else 0

        with self._changed:
            self._await(need, stop)
            # No call takes more than its share, so that a small budget keeps every agent busy.
            free = self._free(need)
            share = max(room(free / self._agents), ROOMY, least)
            granted = max(1, least, min(room(free), share))
            hold = Hold(account, fixed + granted * each, granted, each)
            account.held += hold.amount
            account.calls += 1
            return hold

    def settle(self, hold: Hold, call: Call) -> None:
        with self._changed:
            account = hold.account
            account.calls -= 1
            account.held = account.held - hold.amount if account.calls else 0
            self.charge(call)
            self._changed.notify_all()

    def charge(self, call: Call) -> None:
        """Count the call, in place of any earlier figure for its id."""
        unit, amount = _bill(call)
        with self._changed:
            self.accounts[unit].spent += amount - self._charged.get(call.id, 0)
            self._charged[call.id] = amount

    def require_tokens(self) -> None:
        if self.tokens.free <= 0:
            raise self._over(self.tokens, 1)

    def _free(self, need: Need) -> float:
        account = self.accounts[need.unit]
        return account.free + account.kept * need.tester

    def _await(self, need: Need, stop: Stop) -> None:
        """With the lock held, wait until the account can meet the need, or raise."""
        account = self.accounts[need.unit]
        while account.calls and self._free(need) < need.roomy:
            stop.check()
            self._changed.wait(0.2)
        if self._free(need) < need.least:
            raise self._over(account, need.least)

    def _over(self, account: Account, need: float) -> OverBudget:
        if account is self.dollars:
            kept = f"${account.kept:.2f} is kept for the verdict, " if account.kept else ""
            return OverBudget(
                f"${account.spent:.2f} of the ${account.limit:.2f} budget is spent, {kept}and the "
                f"next model call could cost ${need:.2f}. Go on with `cosaw resume --budget USD`."
            )
        return OverBudget(
            f"{account.spent:,.0f} tokens of the token budget of {account.limit:,.0f} are spent on "
            "models with no known price, and the next call does not fit. Raise `token_budget`, or "
            "give the price under `prices`, then run `cosaw resume`."
        )


class Allowance:
    """The part of the budget that another host may spend. It is held like a call in flight."""

    def __init__(self, budget: Budget, ledger: Ledger, balances: Mapping[Unit, float]) -> None:
        self._budget = budget
        self._ledger = ledger
        self._balances: dict[Unit, float] = dict.fromkeys(budget.accounts, 0)
        self._closed = False
        for unit, amount in balances.items():
            self._move(unit, amount)

    @property
    def balances(self) -> dict[Unit, float]:
        """What was given and has been neither reported as spent nor given back."""
        return {unit: amount for unit, amount in self._balances.items() if amount > _DUST}

    def top_up(self, need: Need, stop: Stop) -> float:
        """Add to it, and return how much. It takes no more than its share of a small budget."""
        budget = self._budget
        with budget._changed:
            budget._await(need, stop)
            free = budget.accounts[need.unit].free
            amount = min(free, need.want, max(need.roomy, free / budget._agents))
            self._move(need.unit, amount)
            return amount

    def take_back(self, unit: Unit, amount: float) -> None:
        self._move(unit, -amount)

    def charge(self, call: Call) -> None:
        """A call that was paid from it. Reported again, it counts once."""
        with self._budget._changed:
            if call.id in self._budget._charged:
                return
            self._budget.charge(call)
            self.take_back(*_bill(call))
        self._ledger.record(call)

    def close(self) -> None:
        """The rest returns to the budget."""
        with self._budget._changed:
            for unit, amount in self.balances.items():
                self._move(unit, -amount)
            self._closed = True

    def _move(self, unit: Unit, amount: float) -> None:
        account = self._budget.accounts[unit]
        with self._budget._changed:
            if self._closed:
                return
            before = self.balances.get(unit, 0)
            self._balances[unit] += amount
            after = self.balances.get(unit, 0)
            account.calls += bool(after) - bool(before)
            account.held = account.held + after - before if account.calls else 0
            self._budget._changed.notify_all()
