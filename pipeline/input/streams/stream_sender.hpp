#pragma once

#include <string>

#include "hd/source.hpp"
#include "pipeline/base/io/descriptor.hpp"

namespace hd::stream {

/// Sends observations as a telescope would: to "-", to a named pipe, or to a client of "tcp://HOST:PORT".
class StreamSender {
public:
    /// Whether `name` is one of those, and no file.
    static bool takes(const std::string& name);

    /// Throws ConfigError and OutputError.
    explicit StreamSender(std::string name);

    /// Waits for a reader.
    void open();
    /// Sends a SIGPROC header and the spectra, and ends the transfer. With `real_time` none leaves before the clock has
    /// passed its end. Returns false if the reader went away first. SIGPIPE must be ignored.
    bool send(const Source& source, bool real_time);

private:
    bool write(std::string_view bytes) const;

    std::string name_;
    Descriptor listener_, reader_;
};

}  // namespace hd::stream
