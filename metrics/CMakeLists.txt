# Each folder includes only earlier ones: this one, families/, passes/, cpu/, queries/, kept/.
add_library(recmeter_metrics STATIC
  accumulator_set.cc analysis.cc batch.cc lifetime_state.cc query_rows.cc quote.cc slice_numbers.cc validation.cc
  voiding.cc
  families/additive.cc families/arguments.cc families/catalogue.cc families/core.cc families/per_batch.cc
  families/per_segment.cc families/queries.cc families/selection.cc families/sorted_window.cc
  cpu/accumulators.cc cpu/batch_portions.cc cpu/bucket_pairs.cc cpu/budget.cc cpu/convert_rows.cc cpu/cpu_engine.cc
  cpu/executor.cc cpu/histogram_set.cc cpu/host_rows.cc cpu/host_sessions.cc cpu/ledger.cc cpu/mass_list.cc cpu/merge.cc
  cpu/page_toucher.cc cpu/pages.cc cpu/pair_levels.cc cpu/pair_scan.cc cpu/radix_sort.cc cpu/rank_order.cc
  cpu/ranking.cc cpu/row_store.cc cpu/score_histogram.cc cpu/sum_rows.cc cpu/task_state.cc cpu/task_sums.cc
  cpu/wide_scores.cc
  kept/collector.cc kept/id_index.cc kept/questions.cc
  queries/layer.cc queries/query.cc queries/recent_queries.cc queries/tally.cc)
recmeter_expose_folder(recmeter_metrics metrics)
# GCC vectorises the per-row loops only at -O3, and those that compare floats only if no comparison can trap.
target_compile_options(recmeter_metrics PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3> -fno-trapping-math)
# Its sums may be added in vector lanes. Clang would warn where a sanitizer prevents that.
set_source_files_properties(cpu/sum_rows.cc PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")
target_link_libraries(recmeter_metrics PUBLIC absl::status absl::statusor absl::strings absl::str_format Threads::Threads)
