"""What a build keeps about a phase's workers outlives a crash."""

import sqlite3
from contextlib import closing

import pytest

from cosaw.remote.records import RemoteRecord
from cosaw.store.bus import Bus
from cosaw.store.store import Store


def test_mail_that_could_not_be_stored_comes_again(tmp_path):
    with closing(Store(tmp_path, tmp_path)) as store:
        sent = Bus(store.bus).post("user", "clock", "Use UTC.")
        record = RemoteRecord(store, "clock")
    with pytest.raises(sqlite3.Error):
        record.collect()

    with closing(Store(tmp_path, tmp_path)) as store:
        assert RemoteRecord(store, "clock").collect() == [sent]
        assert RemoteRecord(store, "clock").stored.mail == [sent]
