"""Checks the files in the working directory against `integers`, and writes the same records."""

import glob
import json
import struct
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq


def column(values, kind, convert=lambda value: value):
    return pa.array([None if value is None else convert(value) for value in values], kind)


def nest(table):
    items = table.to_struct_array().combine_chunks()
    return pa.table({"items": pa.ListArray.from_arrays(list(range(0, len(table) + 1, 5)), items)})


def retyped(table, **kinds):
    return table.cast(pa.schema({field.name: kinds.get(field.name, field.type) for field in table.schema}))


def check(what, table, expected):
    table = table.cast(expected.schema)
    for index in range(max(len(table), len(expected))):
        assert table.slice(index, 1).equals(expected.slice(index, 1)), (what, table.slice(index, 1), expected.slice(index, 1))


def ours(directory):
    [path] = glob.glob(f"{directory}/part-*")
    return path


def query(sql):
    return duckdb.sql(sql).to_arrow_table()


text, count, ratio, flag, day, time, price, wide = zip(*json.load(open("integers")))
flat = pa.table({
    "text": column(text, pa.string()),
    "count": column(count, pa.uint32()),
    "ratio": column(ratio, pa.float64(), lambda bits: struct.unpack("<d", struct.pack("<Q", bits))[0]),
    "flag": column(flag, pa.bool_()),
    "day": column(day, pa.date32()),
    "time": column(time, pa.timestamp("ms", "UTC")),
    "price": column(price, pa.decimal128(9, 2), lambda units: Decimal(f"{units}e-2")),
    "wide": column(wide, pa.decimal128(38, 10), lambda units: Decimal(f"{units}e-10")),
})
nested = nest(flat)
# Our text formats write times as milliseconds.
as_text = retyped(flat, time=pa.int64())

assert pq.read_schema(ours("parquet")).field("items").type.value_type == nested["items"].type.value_type
for form in ["parquet", "hive"]:
    check(f"pyarrow, {form}", pq.read_table(ours(form)), nested)
    check(f"DuckDB, {form}", query(f"from read_parquet('{ours(form)}')"), nested)

cells = pa.csv.ConvertOptions(column_types=as_text.schema, strings_can_be_null=True, quoted_strings_can_be_null=False)
rows = pa.csv.ParseOptions(newlines_in_values=True)
check("pyarrow, CSV", pa.csv.read_csv(ours("csv"), parse_options=rows, convert_options=cells), as_text)
relation = duckdb.from_arrow(as_text)
types = {name: str(kind) for name, kind in zip(relation.columns, relation.types)}
check("DuckDB, CSV", query(f"from read_csv('{ours('csv')}', types={types}, allow_quoted_nulls=false)"), as_text)

# pyarrow reads a date in JSON only as a time.
members = pa.json.ParseOptions(explicit_schema=nest(retyped(as_text, day=pa.timestamp("s"))).schema)
check("pyarrow, JSON", pa.json.read_json(ours("json"), parse_options=members), nest(as_text))
items = "STRUCT(" + ", ".join(f'"{name}" {kind}' for name, kind in types.items()) + ")[]"
check("DuckDB, JSON", query(f"from read_json('{ours('json')}', columns={{items: '{items}'}})"), nest(as_text))

pa.csv.write_csv(flat, "pyarrow.csv")
pq.write_table(nested, "pyarrow.parquet")
duckdb.sql("copy flat to 'duckdb.csv'; copy nested to 'duckdb.parquet'; copy nested to 'duckdb.json'")
