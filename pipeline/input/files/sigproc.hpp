#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hd/input.hpp"
#include "pipeline/base/io/file.hpp"
#include "pipeline/input/files/settle.hpp"

namespace hd::input {

/// What a SIGPROC header says.
struct SigprocHeader {
    Header header;    ///< all but `samples`
    Packing packing;  ///< before settle_packing
    Doubts doubts;
    std::int64_t size = 0;  ///< bytes; the data follow at once
};

/// Whether `bytes` begin as a SIGPROC header does, in either byte order.
bool is_sigproc(std::string_view bytes);

/// Parses the header at the start of `bytes`, or gives nothing if they end before it does. Throws InputError.
std::optional<SigprocHeader> parse_sigproc(std::string_view name, std::string_view bytes);

/// The bytes of a header for such data. Throws OutputError if SIGPROC cannot describe them.
std::string format_sigproc(const Header& header, const Packing& packing);

std::unique_ptr<Source> open_sigproc(File file, const InputOptions& options);

}  // namespace hd::input
