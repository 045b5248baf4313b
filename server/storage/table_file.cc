#include "server/storage/table_file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "metrics/plan.h"
#include "metrics/status_macros.h"
#include "server/storage/fields.h"
#include "server/storage/segment.h"

namespace recmeter::server {
namespace {

constexpr uint64_t kTableVersion = 1;
constexpr int64_t kTableLengthBytes = 8;

struct TableColumn {
  kept::ColumnName name;
  int64_t offset = 0;  // From the end of the header.
  uint64_t checksum = 0;
};

struct TableHeader {
  uint64_t version = 0;
  int64_t rows = 0;
  std::vector<TableColumn> columns;
};

void Describe(auto& f, TableColumn& v) { InOrder(f, v.name.role, v.name.index, v.offset, v.checksum); }
void Describe(auto& f, TableHeader& v) { InOrder(f, v.version, v.rows, v.columns); }

absl::Status DamagedTable(const std::string& path) {
  return absl::DataLossError(path + ", which holds an evaluation's rows, is damaged; evaluate again to replace it");
}

}  // namespace

absl::StatusOr<int64_t> WriteTable(FileSystem& files, const std::string& path, const kept::Table& table) {
  TableHeader header{.version = kTableVersion, .rows = table.rows};
  std::vector<std::string_view> pieces(1);
  int64_t bytes = 0;
  for (const auto& [name, column] : table.columns) {
    const std::string_view values = pieces.emplace_back(column->As<char>(), table.rows * ValueBytes(name.role));
    header.columns.push_back({name, bytes, XXH3_64bits(values.data(), values.size())});
    bytes += std::ssize(values);
  }
  const std::string fields = WithChecksum(FieldWriter::Encode(header));
  std::string start;
  PutLittleEndian(fields.size(), kTableLengthBytes, start);
  pieces.front() = start += fields;
  RECMETER_RETURN_IF_ERROR(WriteWholeFile(files, path, std::move(pieces)));
  return std::ssize(start) + bytes;
}

absl::StatusOr<kept::TableReader> OpenTable(FileSystem& files, const std::string& path) {
  RECMETER_ASSIGN_OR_RETURN(const std::shared_ptr<File> file, files.Open(path, FileSystem::Mode::kRead));
  RECMETER_ASSIGN_OR_RETURN(const int64_t size, file->Size());
  constexpr uint64_t kMostHeaderBytes = 1 << 20;
  std::string bytes(kTableLengthBytes, '\0');
  if (size < kTableLengthBytes) return DamagedTable(path);
  RECMETER_RETURN_IF_ERROR(file->Read(0, bytes));
  const uint64_t length = GetLittleEndian(bytes);
  if (length > std::min<uint64_t>(kMostHeaderBytes, size - kTableLengthBytes)) return DamagedTable(path);
  bytes.resize(length);
  RECMETER_RETURN_IF_ERROR(file->Read(kTableLengthBytes, bytes));
  const std::optional<std::string_view> fields = WithoutChecksum(bytes);
  std::optional<TableHeader> decoded = fields ? FieldReader::Decode<TableHeader>(*fields) : std::nullopt;
  if (!decoded || decoded->rows <= 0 || decoded->rows > kMaxWindowRows) return DamagedTable(path);
  if (decoded->version > kTableVersion) return NewerFormat(path, decoded->version, kTableVersion);

  const int64_t start = kTableLengthBytes + std::ssize(bytes);
  const auto load = [=, header = *decoded](kept::ColumnName name) -> absl::StatusOr<kept::Column> {
    const auto found = std::ranges::find(header.columns, name, &TableColumn::name);
    if (found == header.columns.end()) return nullptr;
    const int64_t column_bytes = header.rows * ValueBytes(name.role);
    if (found->offset < 0 || found->offset > size - start - column_bytes) return DamagedTable(path);
    const auto pages = std::make_shared<cpu::Pages>();
    RECMETER_RETURN_IF_ERROR(cpu::GrowAll(std::array{cpu::Need{pages.get(), column_bytes}}));
    RECMETER_RETURN_IF_ERROR(file->Read(start + found->offset, {pages->As<char>(), static_cast<size_t>(column_bytes)}));
    if (XXH3_64bits(pages->As<char>(), column_bytes) != found->checksum) return DamagedTable(path);
    return pages;
  };
  return kept::TableReader{decoded->rows, load};
}

}  // namespace recmeter::server
