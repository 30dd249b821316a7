import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.LineBasedFrameDecoder;

/** The line echo on Netty, at the host and port that it is given. The replies to one read are flushed together. */
public class Echo extends ChannelInboundHandlerAdapter {
    public static void main(String[] args) throws InterruptedException {
        new ServerBootstrap()
            .group(new NioEventLoopGroup(1), new NioEventLoopGroup(Runtime.getRuntime().availableProcessors()))
            .channel(NioServerSocketChannel.class)
            .childHandler(new ChannelInitializer<SocketChannel>() {
                @Override
                protected void initChannel(SocketChannel channel) {
                    // A frame keeps its line break, so that it is its own reply.
                    channel.pipeline().addLast(new LineBasedFrameDecoder(8 << 20, false, true), new Echo());
                }
            })
            .bind(args[0], Integer.parseInt(args[1]))
            .sync();
    }

    @Override
    public void channelRead(ChannelHandlerContext context, Object frame) {
        context.write((ByteBuf) frame, context.voidPromise());
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext context) {
        context.flush();
    }
}
