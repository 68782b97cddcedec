<activemq-journal>
   <bindings>
      <address-binding routing-types="ANYCAST" name="orders" id="2"/>
      <address-binding routing-types="MULTICAST" name="news" id="3"/>
      <address-binding routing-types="ANYCAST" name="DLQ" id="4"/>
      <queue-binding address="orders" filter-string="" name="orders" id="5" routing-type="ANYCAST"/>
      <queue-binding address="news" filter-string="" name="all" id="6" routing-type="MULTICAST"/>
      <queue-binding address="news" filter-string="size &gt; 5" name="big" id="7" routing-type="MULTICAST"/>
      <queue-binding address="news" filter-string="" name="done" id="8" routing-type="MULTICAST"/>
      <queue-binding address="DLQ" filter-string="" name="DLQ" id="9" routing-type="ANYCAST"/>
   </bindings>
   <messages>
      <message id="20" priority="4" expiration="0" timestamp="1700000000000" type="text" user-id="00112233-4455-6677-8899-aabbccddeeff">
         <properties>
            <property name="_AMQ_ROUTING_TYPE" value="1" type="byte"/>
            <property name="_AMQ_GROUP_ID" value="tea" type="simple-string"/>
            <property name="_AMQ_DUPL_ID" value="once" type="simple-string"/>
            <property name="JMSReplyTo" value="queue://answers" type="simple-string"/>
            <property name="note" value="two
lines &amp; &quot;é&quot; &amp;#38;" type="simple-string"/>
            <property name="ratio" value="1.0E300" type="double"/>
            <property name="raw" value="-_8=" type="bytes"/>
            <property name="nothing" value="_AMQ_NULL" type="bytes"/>
            <property name="letter" value="x"/>
         </properties>
         <queues>
            <queue name="orders"/>
         </queues>
         <body>
            <![CDATA[AQAAAARoAGkA]]>
         </body>
      </message>
      <message id="21" priority="9" expiration="4102444800000" timestamp="0" type="bytes">
         <properties>
            <property name="JMS_AMQP_HEADER" value="true" type="boolean"/>
            <property name="JMS_AMQP_ContentType" value="image/png" type="simple-string"/>
            <property name="NATIVE_MESSAGE_ID" value="ID:AMQP_NO_PREFIX:order-7" type="simple-string"/>
            <property name="JMSCorrelationID" value="ID:AMQP_ULONG:7" type="simple-string"/>
         </properties>
         <queues>
            <queue name="orders"/>
         </queues>
         <body isLarge="true">
            <![CDATA[YQ==]]>
            <![CDATA[YmM=]]>
         </body>
      </message>
      <message id="22" priority="4" expiration="0" timestamp="0" type="bytes">
         <properties>
            <property name="_AMQ_SCHED_DELIVERY" value="4102444800000" type="long"/>
         </properties>
         <queues>
            <queue name="orders"/>
         </queues>
         <body>
            <![CDATA[bGF0ZXI=]]>
         </body>
      </message>
      <message id="23" priority="4" expiration="0" timestamp="0" type="bytes">
         <properties>
            <property name="size" value="9" type="integer"/>
         </properties>
         <queues>
            <queue name="all"/>
            <queue name="big"/>
         </queues>
         <body>
            <![CDATA[bmV3cw==]]>
         </body>
      </message>
      <message id="24" priority="4" expiration="0" timestamp="0" type="bytes">
         <properties>
            <property name="_AMQ_ORIG_ADDRESS" value="news" type="simple-string"/>
            <property name="_AMQ_ORIG_QUEUE" value="done" type="simple-string"/>
            <property name="_AMQ_ORIG_ROUTING_TYPE" value="0" type="byte"/>
            <property name="_AMQ_ORIG_MESSAGE_ID" value="12" type="long"/>
         </properties>
         <queues>
            <queue name="DLQ"/>
         </queues>
         <body>
            <![CDATA[ZGVhZA==]]>
         </body>
      </message>
   </messages>
</activemq-journal>
