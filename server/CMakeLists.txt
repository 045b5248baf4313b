# None of these may use one that comes after it. Those before `access` use neither gRPC nor the GPU engine.
foreach(folder base model worker storage journal run history explain access rpc exporter app)
  add_subdirectory(${folder})
endforeach()
