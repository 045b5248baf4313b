// From the bytes of a file to its rows. However the bytes arrive, the rows, the notes and the error must be the same.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "client/files/row_reader.h"

namespace recmeter::client {
namespace {

constexpr int64_t kBatchRows = 3;

class MemorySource : public ByteSource {
 public:
  MemorySource(std::string_view bytes, size_t piece_bytes) : bytes_(bytes), piece_bytes_(piece_bytes) {}

 private:
  absl::StatusOr<std::string_view> NextBlock() override {
    const std::string_view piece = bytes_.substr(0, piece_bytes_);
    bytes_.remove_prefix(piece.size());
    return piece;
  }

  std::string_view bytes_;
  size_t piece_bytes_;
};

template <typename T>
void AppendColumn(const std::vector<T>& values, int64_t rows, std::string& transcript) {
  if (std::ssize(values) != rows) std::abort();
  if (rows > 0) transcript.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

// All that a caller can see.
std::string Transcript(std::string_view bytes, size_t piece_bytes, const ColumnChoices& choices) {
  const auto open = [&](const std::string& /*path*/) { return std::make_unique<MemorySource>(bytes, piece_bytes); };
  absl::StatusOr<std::unique_ptr<DataSet>> files = DataSet::Open({"-"}, choices, /*encoding=*/"", open);
  if (!files.ok()) return files.status().ToString();
  RowReader reader(*std::move(files));
  std::string transcript;
  for (Rows rows{.count = kBatchRows}; rows.count == kBatchRows;) {
    rows.DropFirst(rows.count);
    if (const absl::Status status = reader.Read(kBatchRows, rows); !status.ok()) {
      if (!status.ToString().starts_with("INVALID_ARGUMENT: standard input: ")) std::abort();
      return transcript + status.ToString();
    }
    for (size_t task = 0; task < rows.tasks.size(); ++task) {
      AppendColumn(rows.tasks[task].predictions, rows.count, transcript);
      AppendColumn(rows.tasks[task].labels, rows.count, transcript);
      AppendColumn(rows.tasks[task].weights, reader.roles().tasks[task].weight ? rows.count : 0, transcript);
    }
    AppendColumn(rows.keys, choices.key.empty() ? 0 : rows.count, transcript);
    for (const InputRows& input : rows.inputs) AppendColumn(input.integers, rows.count, transcript);
    for (const auto& [input, names] : rows.segment_names) {
      for (const auto& [value, name] : names) transcript += name;
    }
    AppendColumn(rows.places, rows.count, transcript);
  }
  for (const std::string& note : reader.Notes()) transcript += note;
  return transcript;
}

}  // namespace
}  // namespace recmeter::client

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using recmeter::client::ColumnChoices;
  using recmeter::client::Transcript;
  static const ColumnChoices kChoices[] = {{},
                                           {.key = "user"},
                                           {.inputs = {{.name = "user", .integer = true, .segment_by = true}}},
                                           {.predictions = {"b=score", "A=a_prediction"}, .labels = {"b=y"}},
                                           {.labels = {"y"}, .positive_labels = {"yes"}}};
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  for (const ColumnChoices& choices : kChoices) {
    const std::string whole = Transcript(bytes, SIZE_MAX, choices);
    if (whole.find("4 MiB") != std::string::npos) break;            // That limit holds to within one read.
    if (whole.find("compressed data") != std::string::npos) break;  // So does the place of the damage.
    const std::string in_pieces = Transcript(bytes, 1 + size % 13, choices);
    if (whole == in_pieces) continue;
    for (const std::string& text : {whole + "\n", in_pieces + "\n"}) std::fwrite(text.data(), 1, text.size(), stderr);
    std::abort();
  }
  return 0;
}
