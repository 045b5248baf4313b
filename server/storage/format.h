#pragma once

// What a data folder holds, and where each format is described. A run's folder that the catalogue does not list is left
// alone.
//
//   lock                                   held with flock
//   catalogue.db                           run_catalogue.h
//   history.sqlite                         server/history/history_store.h
//   runs/ID/NNNNNNNNNNNN.log               the log's segments, in order: segment.h and server/journal/records.h
//   runs/ID/NNNNNNNNNNNN.rows              extracts of segments
//   runs/ID/NANOSECONDS.kept               the rows of the evaluation that was sealed then: table_file.h
//   runs/ID/checkpoint-ATTEMPT-STEP.saved  a SavedCheckpoint and its checksum
//   runs/ID/synced                         the log is synced at least that far
//   runs/ID/recovering.N                   one for each load that has not ended

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace recmeter::server {

// Each rises when older releases could no longer read it correctly. They read no log without its catalogue.
inline constexpr uint64_t kCatalogueVersion = 2;
inline constexpr uint64_t kLogVersion = 2;

inline absl::Status NewerFormat(const std::string& path, uint64_t version, uint64_t known) {
  return absl::FailedPreconditionError(absl::StrCat(path, " has format version ", version,
                                                    ", and this release reads up to version ", known,
                                                    "; use a newer recmeterd"));
}

inline void PutLittleEndian(uint64_t value, size_t bytes, std::string& out) {
  for (size_t i = 0; i < bytes; ++i) out += static_cast<char>(value >> (8 * i));
}

// Of at most 8 bytes.
inline uint64_t GetLittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) value |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return value;
}

}  // namespace recmeter::server
