"""Small tables for queries, and ways to run SQL over them without a pipeline."""

import itertools

import pyarrow.parquet as pq

from rowmill.components.example_gen.plan import ConversionPlan, ConversionRequest
from rowmill.components.tables.arrow.batches import to_arrow
from rowmill.components.tables.sql.keys import with_key_options
from rowmill.components.tables.sql.prediction import PredictionQuery
from rowmill.components.tables.sql.workspace import open_workspace
from rowmill.components.tables.table import ReadFindings, TableNeeds
from rowmill.components.workers.tasks import Workers
from rowmill.pipeline import load_config
from support import write

SALES = (
    "id,store,day,y\n5,2,2024-01-02,50\n3,1,2024-01-02,30\n4,9,2024-01-01,40\n1,1,2024-01-01,10\n2,2,2024-01-01,20\n"
)
STORES = "store,size\n1,100\n2,200\n"
_numbers = itertools.count()


class Queried:
    """The result of `query` as Rowmill reads it. A table is a CSV's text or a path."""

    def __init__(self, folder, query, tables=None, workers=1, **data):
        self.folder = folder / str(next(_numbers))
        given = {name: text for name, text in {"sales": SALES, "stores": STORES}.items() if name in query}
        paths = {name: self._path(name, table) for name, table in (given if tables is None else tables).items()}
        self.data = load_config({"data": {"tables": paths, "query": query, **data}}).data
        request = ConversionRequest(self.data, None)
        plan = ConversionPlan(request, Workers(str(self.folder / "scratch"), [f"--direct_num_workers={workers}"]))
        self.facts, self.rejected, reader = request.query_facts, [], plan.table.reader
        self.features = reader.slots.by_name
        read = (
            reader.read(span, ReadFindings(self.rejected.append)) for shard in plan.table.shards[0] for span in shard
        )
        self.batches = [to_arrow(rows, reader.slots) for rows in itertools.chain(*read)]
        self.notes = [note.text for note in plan.notes()]
        self.warnings = [note.text for note in plan.notes() if note.warning]

    def _path(self, name, table):
        return str(write(self.folder / f"{name}.csv", table) if isinstance(table, str | bytes) else table)

    def __getitem__(self, name):
        return [cell for batch in self.batches for cell in batch[name].to_pylist()]

    def asked(self, text, inputs, labels=("y",), as_written=False):
        """The model's `inputs` by column, for a new main table, and the warnings."""
        path, main = self._path("new", text), self.facts["main"]
        with open_workspace(self.data, Workers(str(self.folder / "asked"))) as space:
            query = PredictionQuery(space, inputs, labels)
            query.replace(main, self.facts["tables"][main], [path], self.data, TableNeeds())
            for name in set(self.data.tables) - {main}:
                options = with_key_options(self.data, self.facts["tables"][name])
                space.stage(name, [self.data.tables[name]], options, TableNeeds())
            found = query.run_as_written(main, "new.csv") if as_written else query.run(main, "new.csv", {})
        return pq.read_table(found.inputs).to_pydict(), [note.text for note in found.notes if note.warning]
