#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hd/input.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/input/files/piece.hpp"
#include "pipeline/input/files/settle.hpp"

namespace hd::input {

/// What a SIGPROC header says.
struct SigprocHeader {
    Header header;    ///< all but `samples`
    Packing packing;  ///< before settle_packing
    Doubts doubts;
    std::int64_t size = 0;  ///< bytes; the data follow at once
};

/// A header's keys and values.
struct SigprocFields {
    std::map<std::string_view, double> numbers{};  ///< a double holds every int32
    std::string source_name{}, rawdatafile{};
    std::vector<double> fchannel{};

    [[nodiscard]] std::optional<double> find(std::string_view key) const {
        const auto found = numbers.find(key);
        return found == numbers.end() ? std::nullopt : std::optional(found->second);
    }
    [[nodiscard]] int integer(std::string_view key, int absent) const {
        const double value = find(key).value_or(absent);
        return value >= INT32_MIN && value <= INT32_MAX ? static_cast<int>(value) : absent;
    }
};

/// Throws InputError.
SigprocHeader interpret_sigproc(std::string_view name, const SigprocFields& fields);

/// Whether `bytes` begin as a SIGPROC header does, in either byte order.
bool is_sigproc(std::string_view bytes);

/// Parses the header at the start of `bytes`, or gives nothing if they end before it does. Throws InputError.
std::optional<SigprocHeader> parse_sigproc(std::string_view name, std::string_view bytes);

/// The bytes of a header for such data. Throws OutputError if SIGPROC cannot describe them.
std::string format_sigproc(const Header& header, const Packing& packing);

std::unique_ptr<Source> open_sigproc(File file, const InputOptions& options);

Piece sigproc_piece(const File& file);

/// The bytes at which further SIGPROC files begin in this one. Any that this misses are refused when they are read.
std::vector<std::int64_t> later_sigproc_headers(const File& file);

}  // namespace hd::input
