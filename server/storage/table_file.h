#pragma once

// An evaluation's kept rows as one file: the length of a header, the header, and then each column. All are checksummed.

#include <string>

#include "absl/status/statusor.h"
#include "metrics/kept/table.h"
#include "server/storage/file_system.h"

namespace recmeter::server {

// Creates and syncs the file, and returns its size. After an error a part of it may be left.
absl::StatusOr<int64_t> WriteTable(FileSystem& files, const std::string& path, const kept::Table& table);

// The reader keeps the file open. Bytes that are wrong or missing are DATA_LOSS, here or when their column is loaded.
absl::StatusOr<kept::TableReader> OpenTable(FileSystem& files, const std::string& path);

}  // namespace recmeter::server
