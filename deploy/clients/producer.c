/* Send 64x64 uint8 frames from standard input, and print each answer.
 *
 *     cc producer.c -o producer $(pkg-config --cflags --libs libzmq msgpack-c)
 * Before msgpack-c 6, as in Debian 12, that package is named msgpack.
 *     ./producer [ENDPOINT] < frames.u8
 */
#include <msgpack.h>
#include <stdio.h>
#include <string.h>
#include <zmq.h>

enum { HEIGHT = 64, WIDTH = 64 };

static void text(msgpack_packer *out, const char *string) {
    msgpack_pack_str(out, strlen(string));
    msgpack_pack_str_body(out, string, strlen(string));
}

int main(int argc, char **argv) {
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_DEALER);
    int timeout_ms = 10000;
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &timeout_ms, sizeof timeout_ms);
    if (zmq_connect(socket, argc > 1 ? argv[1] : "tcp://127.0.0.1:5555")) return perror("connect"), 1;

    unsigned char frame[HEIGHT][WIDTH];
    msgpack_sbuffer request;
    msgpack_packer out;
    msgpack_unpacked answer;
    zmq_msg_t reply;
    msgpack_sbuffer_init(&request);
    msgpack_packer_init(&out, &request, msgpack_sbuffer_write);
    msgpack_unpacked_init(&answer);
    zmq_msg_init(&reply);

    for (uint64_t seq = 0; fread(frame, sizeof frame, 1, stdin) == 1; seq++) {
        msgpack_sbuffer_clear(&request);
        msgpack_pack_map(&out, 6);
        text(&out, "v"), msgpack_pack_int(&out, 1);
        text(&out, "stream"), text(&out, "c-example");
        text(&out, "seq"), msgpack_pack_uint64(&out, seq);
        text(&out, "dtype"), text(&out, "uint8");
        text(&out, "shape"), msgpack_pack_array(&out, 2);
        msgpack_pack_int(&out, HEIGHT), msgpack_pack_int(&out, WIDTH);
        text(&out, "data"), msgpack_pack_bin(&out, sizeof frame);
        msgpack_pack_bin_body(&out, frame, sizeof frame);

        zmq_send(socket, request.data, request.size, 0);
        if (zmq_msg_recv(&reply, socket, 0) < 0) return perror("no answer"), 1;
        msgpack_unpack_next(&answer, zmq_msg_data(&reply), zmq_msg_size(&reply), NULL);
        msgpack_object_print(stdout, answer.data);
        putchar('\n');
    }
    return 0;
}
