from tabsdatak._runner.channel import Channel

# First of all, because it forks, which is safe only before Polars has started its threads.
_channel = Channel.take_over_stdio()

from tabsdatak._runner.serve import serve  # noqa: E402

serve(_channel)
