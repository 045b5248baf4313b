#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace recmeter::client {

// Text in aligned columns. Every cell is made printable.
class Table {
 public:
  // The first `text_columns` are aligned left, and the rest right.
  Table(const std::vector<std::string>& headings, size_t text_columns);

  // One cell per heading.
  void AddRow(const std::vector<std::string>& cells);

  // It has only its headings.
  bool empty() const { return rows_.size() == 1; }

  std::string Render() const;

 private:
  size_t text_columns_;
  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace recmeter::client
