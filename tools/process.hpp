#pragma once

#include <exception>
#include <stop_token>

namespace hd::cli {

/// Thrown by stop_if_asked(). It is no hd::Error, so that nothing takes it for one file's failure.
struct Stopped : std::exception {
    explicit Stopped(int by) : signal(by) {}
    int signal;
};

/// Sends logs to standard error as plain lines, and makes a file size limit an error like a full disk.
void set_up_process();

/// From now on the first SIGINT, SIGTERM or SIGHUP only asks to stop; a second of its kind ends the process.
void catch_stop_signals();

/// Throws Stopped if a signal has asked.
void stop_if_asked();

/// Calls catch_stop_signals(), and returns a token that is stopped soon after one has come.
std::stop_token stop_on_signals();

/// For a process that serves others: a reader that goes away is an error and no signal, and as many files may be open
/// as the system allows.
void prepare_to_serve();

/// Whether standard error is a terminal that can redraw a line.
bool on_terminal();

/// Clears the line that the cursor is on.
inline constexpr const char* clear_line = "\r\033[K";

/// Flushes standard output, and throws OutputError if any of it was lost.
void flush_output();

/// Ends the process without destructors: the system frees a search's memory and GPU context faster than they do.
/// Under a sanitizer or one of NVIDIA's tools, which report at a normal exit, it returns `status` instead.
/// Throws as flush_output() and stop_if_asked() do.
int leave_quickly(int status);

}  // namespace hd::cli
