recmeter_test(explain_test SOURCES causes_test.cc made_up_job.cc periods_test.cc LIBRARIES recmeter_explain)
set_source_files_properties(made_up_job.cc PROPERTIES COMPILE_OPTIONS -O2)  # It draws tens of millions of rows.
