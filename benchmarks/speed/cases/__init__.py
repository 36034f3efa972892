"""The cases by name. Each returns the rows of a table, and its docstring is the caption."""

from . import (
    cluster,
    exports,
    following,
    inputs,
    interfaces,
    rendering,
    scale,
    schedule,
    throughput,
)

DEFAULT_CASES = ["https", "plain", "sites", "manuals"]
CASES = {
    case.__name__.removeprefix("measure_"): case
    for case in (
        throughput.measure_https,
        throughput.measure_plain,
        throughput.measure_sites,
        throughput.measure_manuals,
        throughput.measure_slow,
        throughput.measure_gbk,
        throughput.measure_tiny,
        throughput.measure_huge,
        throughput.measure_concurrency,
        following.measure_follow,
        schedule.measure_schedule,
        scale.measure_scale,
        scale.measure_resume,
        interfaces.measure_startup,
        interfaces.measure_interfaces,
        interfaces.measure_recrawl,
        interfaces.measure_purify,
        inputs.measure_documents,
        inputs.measure_lists,
        exports.measure_exports,
        exports.measure_sync,
        rendering.measure_render,
        cluster.measure_cluster,
    )
}
