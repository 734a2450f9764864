#pragma once

#include <memory>
#include <vector>

#include "hd/source.hpp"
#include "pipeline/base/io/file.hpp"

namespace hd::input {

/// The files of an observation, beyond this many, are opened for each read.
inline constexpr std::size_t max_open_files = 4;

/// A file whose bytes from `skip` to its end are an observation's bytes from `position` on.
struct FilePart {
    File file;
    std::int64_t skip = 0;
    std::int64_t position = 0;

    [[nodiscard]] std::int64_t end() const { return position + file.size() - skip; }
};

/// Spectra that lie end to end in `parts`, which are in order and do not overlap. Gaps read as zeros.
/// Sets header.samples, unless that is set already.
std::unique_ptr<Source> flat_source(Header header, Packing packing, std::vector<FilePart> parts);

/// A source that keeps its description.
class DescribedSource : public Source {
public:
    DescribedSource(Header header, Packing packing) : header_(std::move(header)), packing_(packing) {}

    [[nodiscard]] const Header& header() const final { return header_; }
    [[nodiscard]] const Packing& packing() const final { return packing_; }

protected:
    /// Bytes that hold `samples` spectra.
    [[nodiscard]] std::int64_t bytes(std::int64_t samples) const { return packing_.bytes(samples, header_.channels()); }

    /// Refuses a read that breaks the terms of Source::read.
    void check_read(std::int64_t first, std::int64_t count) const;

private:
    Header header_;
    Packing packing_;
};

}  // namespace hd::input
