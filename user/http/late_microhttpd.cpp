// Stands in for linking libmicrohttpd, which brings GnuTLS and seven more libraries: 2.5 MB.
#include <microhttpd.h>

#include <cstdarg>

#include "base/late_library.hpp"

namespace {

const bpfpmu::LateLibrary& microhttpd() {
  static const bpfpmu::LateLibrary kLibrary("libmicrohttpd.so.12", "libmicrohttpd12");
  return kLibrary;
}

}  // namespace

MHD_Daemon* MHD_start_daemon(unsigned flags, uint16_t port, MHD_AcceptPolicyCallback apc,
                             void* apc_cls, MHD_AccessHandlerCallback dh, void* dh_cls, ...) {
  const auto start = BPFPMU_LATE(microhttpd(), MHD_start_daemon_va);
  std::va_list options;
  va_start(options, dh_cls);
  MHD_Daemon* daemon = start(flags, port, apc, apc_cls, dh, dh_cls, options);
  va_end(options);
  return daemon;
}

void MHD_stop_daemon(MHD_Daemon* daemon) { BPFPMU_LATE(microhttpd(), MHD_stop_daemon)(daemon); }

// No kind of information takes more arguments.
const MHD_ConnectionInfo* MHD_get_connection_info(MHD_Connection* connection,
                                                  MHD_ConnectionInfoType info_type, ...) {
  return BPFPMU_LATE(microhttpd(), MHD_get_connection_info)(connection, info_type);
}

const char* MHD_lookup_connection_value(MHD_Connection* connection, MHD_ValueKind kind,
                                        const char* key) {
  return BPFPMU_LATE(microhttpd(), MHD_lookup_connection_value)(connection, kind, key);
}

MHD_Response* MHD_create_response_from_callback(uint64_t size, size_t block_size,
                                                MHD_ContentReaderCallback crc, void* crc_cls,
                                                MHD_ContentReaderFreeCallback crfc) {
  return BPFPMU_LATE(microhttpd(), MHD_create_response_from_callback)(size, block_size, crc,
                                                                      crc_cls, crfc);
}

MHD_Result MHD_add_response_header(MHD_Response* response, const char* header,
                                   const char* content) {
  return BPFPMU_LATE(microhttpd(), MHD_add_response_header)(response, header, content);
}

MHD_Result MHD_queue_response(MHD_Connection* connection, unsigned status_code,
                              MHD_Response* response) {
  return BPFPMU_LATE(microhttpd(), MHD_queue_response)(connection, status_code, response);
}

void MHD_destroy_response(MHD_Response* response) {
  BPFPMU_LATE(microhttpd(), MHD_destroy_response)(response);
}
