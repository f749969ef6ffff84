"""What the readers find reaches the user: in the table, the run's log, and the plan's error."""

from datetime import date

import polars as pl

PUBLISH = """
    from tabsdatak.conn.localfile import LocalFileSrc

    @publisher(LocalFileSrc(["sales.csv"], format_cfg={cfg}), ["sales"])
    def load(files):
        return concat(files)
"""
SALES = "Verkäufe;;\r\n\r\nPLZ;Betrag;Tag\r\n01067;1.234,5;01.02.2024\r\n"


def test_an_ambiguous_file_fails_until_the_option_that_it_names_is_set(tdk, tmp_path):
    drops = tmp_path / "drops"
    drops.mkdir()
    (drops / "sales.csv").write_bytes(SALES.encode("cp1252"))
    shop = tdk.connected("shop", "localfile:LocalFileSrcConn", {"base_path": drops})

    shop.register(PUBLISH.format(cfg=None))
    error = str(shop.trigger("load", status=8)["runs"][0]["error"])
    assert all(part in error for part in ("BAD_FILE", "sales.csv, line 4", "day_first"))
    assert shop.versions("sales") == []

    cfg = '{"CSV": {"day_first": True, "schema_overrides": {"Betrag": pl.Decimal(9, 2)}}}'
    shop.register(PUBLISH.format(cfg=cfg), "--update")
    plan = shop.trigger("load")
    sales = shop.read("sales")
    assert sales.rows() == [("01067", 1234.5, date(2024, 2, 1), "sales.csv")]
    assert sales.schema["Betrag"] == pl.Decimal(9, 2)
    assert "warning: sales.csv, line 3: taken as the header" in tdk.logs(plan["id"])["shop/load"]
