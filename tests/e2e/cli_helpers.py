"""What the tests of `tdk` share."""

CHAIN = """
    @transformer(["counts"], ["counts"])
    def count(before):
        print("counting")
        return pl.DataFrame({"n": range(1 if before is None else before.collect().height + 1)})

    @transformer(["counts"], ["doubles"])
    def double(counts):
        return counts.with_columns(col("n") * 2)
"""


def publish(shop, expression):
    """Make the frame that `expression` gives the table `t`."""
    shop.register(f'@transformer([], ["t"])\ndef make():\n    return {expression}')
    shop.trigger("make")
